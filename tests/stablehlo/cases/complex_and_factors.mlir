func.func @a_spectrum_and_back() {
  %x = stablehlo.constant dense<[1.0, 2.0, 0.0, -1.0]> : tensor<4xf32>
  %z = stablehlo.fft %x, type = RFFT, length = [4] : (tensor<4xf32>) -> tensor<3xcomplex<f32>>
  %zero = stablehlo.constant dense<0.0> : tensor<3xf32>
  %half = stablehlo.constant dense<0.5> : tensor<3xf32>
  %first = stablehlo.complex %zero, %half : tensor<3xcomplex<f32>>
  %second = stablehlo.constant dense<(0.0, 0.5)> : tensor<3xcomplex<f32>>
  %i = stablehlo.add %first, %second : tensor<3xcomplex<f32>>
  %turned = stablehlo.multiply %z, %i : tensor<3xcomplex<f32>>
  %real = stablehlo.real %turned : (tensor<3xcomplex<f32>>) -> tensor<3xf32>
  check.expect_almost_eq_const %real, dense<[0.0, 3.0, 0.0]> : tensor<3xf32>
  %y = stablehlo.fft %z, type = IRFFT, length = [4] : (tensor<3xcomplex<f32>>) -> tensor<4xf32>
  check.expect_almost_eq %x, %y : tensor<4xf32>
  return
}

func.func @factors() {
  %x = stablehlo.constant dense<[[3.0, 4.0], [4.0, 3.0]]> : tensor<2x2xf32>
  %lu:3 = stablehlo.custom_call @LuDecomposition(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<2xi32>)
  check.expect_almost_eq_const %lu#0, dense<[[4.0, 3.0], [0.75, 1.75]]> : tensor<2x2xf32>
  check.expect_eq_const %lu#2, dense<[1, 0]> : tensor<2xi32>
  %qr:2 = stablehlo.custom_call @Qr(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)
  check.expect_almost_eq_const %qr#0, dense<[[-5.0, -4.8], [0.5, -1.4]]> : tensor<2x2xf32>
  %q = stablehlo.custom_call @ProductOfElementaryHouseholderReflectors(%qr#0, %qr#1) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf32>
  %eigen:2 = stablehlo.custom_call @Eigh(%x) {backend_config = "1,1,100,1e-6"} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)
  check.expect_almost_eq_const %eigen#1, dense<[-1.0, 7.0]> : tensor<2xf32>
  %packed = stablehlo.custom_call @Qr(%x) : (tensor<2x2xf32>) -> tuple<tensor<2x2xf32>, tensor<2xf32>>
  %first = stablehlo.get_tuple_element %packed[0] : (tuple<tensor<2x2xf32>, tensor<2xf32>>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %first, dense<[[-5.0, -4.8], [0.5, -1.4]]> : tensor<2x2xf32>
  return
}
