func.func @a_dot_sums_in_the_type_of_its_result() {
  %x = stablehlo.constant dense<[[100, 100], [1, -2]]> : tensor<2x2xi8>
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [1], contracting_dims = [1] x [0],
    precision = [DEFAULT, DEFAULT] : (tensor<2x2xi8>, tensor<2x2xi8>) -> tensor<2xi32>
  check.expect_eq_const %0, dense<[10100, 104]> : tensor<2xi32>
  return
}

func.func @a_convolution_dilates_strides_and_reverses() {
  %x = stablehlo.constant dense<[[[1.0], [2.0], [3.0]]]> : tensor<1x3x1xf32>
  %kernel = stablehlo.constant dense<[[[1.0]], [[10.0]], [[100.0]]]> : tensor<3x1x1xf32>
  %0 = stablehlo.convolution(%x, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0],
    window = {stride = [3], pad = [[2, 2]], lhs_dilate = [2], reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x1xf32>, tensor<3x1x1xf32>) -> tensor<1x1x3xf32>
  check.expect_eq_const %0, dense<[[[1.0, 20.0, 300.0]]]> : tensor<1x1x3xf32>
  return
}

func.func @each_group_of_the_batch_has_its_own_kernels() {
  %x = stablehlo.constant dense<[[[1.0]], [[2.0]], [[3.0]], [[4.0]]]> : tensor<4x1x1xf32>
  %kernel = stablehlo.constant dense<[[[1.0]], [[10.0]]]> : tensor<2x1x1xf32>
  %0 = stablehlo.convolution(%x, %kernel) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 2 : i64, feature_group_count = 1 : i64}
    : (tensor<4x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x2x1xf32>
  check.expect_eq_const %0, dense<[[[1.0], [30.0]], [[2.0], [40.0]]]> : tensor<2x2x1xf32>
  return
}

func.func @a_cholesky_factor_solves_from_the_right() {
  %x = stablehlo.constant dense<[[4.0, 2.0], [99.0, 10.0]]> : tensor<2x2xf32>
  %upper = stablehlo.cholesky %x, lower = false : tensor<2x2xf32>
  check.expect_almost_eq_const %upper, dense<[[2.0, 1.0], [0.0, 3.0]]> : tensor<2x2xf32>
  %y = stablehlo.constant dense<[[2.0, 7.0]]> : tensor<1x2xf32>
  %0 = "stablehlo.triangular_solve"(%upper, %y) {
    left_side = false, lower = false, unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>
  } : (tensor<2x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
  check.expect_almost_eq_const %0, dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  return
}

func.func @dot_takes_vectors_and_operands_of_two_types() {
  %m = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %v = stablehlo.constant dense<[10.0, -1.0]> : tensor<2xbf16>
  %right = stablehlo.dot %m, %v, precision = [DEFAULT, HIGHEST] : (tensor<2x2xf32>, tensor<2xbf16>) -> tensor<2xf32>
  check.expect_eq_const %right, dense<[8.0, 26.0]> : tensor<2xf32>
  %left = stablehlo.dot %v, %m : (tensor<2xbf16>, tensor<2x2xf32>) -> tensor<2xf32>
  check.expect_eq_const %left, dense<[7.0, 16.0]> : tensor<2xf32>
  %general = stablehlo.dot_general %v, %m, contracting_dims = [0] x [0] : (tensor<2xbf16>, tensor<2x2xf32>) -> tensor<2xf32>
  check.expect_eq %general, %left : tensor<2xf32>
  return
}

func.func @einsum_sums_in_the_type_of_its_result() {
  %x = stablehlo.constant dense<[[1, 2], [3, 100]]> : tensor<2x2xi8>
  %y = stablehlo.constant dense<[[1, 0], [0, 1], [2, 100]]> : tensor<3x2xi8>
  %wide = stablehlo.einsum %x, %y, config = "ik,jk->ji" : (tensor<2x2xi8>, tensor<3x2xi8>) -> tensor<3x2xi32>
  check.expect_eq_const %wide, dense<[[1, 3], [2, 100], [202, 10006]]> : tensor<3x2xi32>
  %v = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %rows = stablehlo.einsum %v, %v, config = "bi,bi->b" : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2xf32>
  check.expect_eq_const %rows, dense<[5.0, 25.0]> : tensor<2xf32>
  return
}

func.func @the_padding_of_a_convolution_may_come_from_data() {
  %x = stablehlo.constant dense<[[[1.0], [2.0], [3.0], [4.0]]]> : tensor<1x4x1xf32>
  %kernel = stablehlo.constant dense<[[[10.0]], [[1.0]]]> : tensor<2x1x1xf32>
  %padding = stablehlo.constant dense<[[1, -1]]> : tensor<1x2xi32>
  %y = "stablehlo.dynamic_conv"(%x, %kernel, %padding) {
    dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, window_strides = array<i64: 2>,
    batch_group_count = 1 : i64, feature_group_count = 1 : i64
  } : (tensor<1x4x1xf32>, tensor<2x1x1xf32>, tensor<1x2xi32>) -> tensor<1x2x1xf32>
  check.expect_eq_const %y, dense<[[[1.0], [23.0]]]> : tensor<1x2x1xf32>
  return
}
