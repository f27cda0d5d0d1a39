func.func @broadcasts_add_stretch_and_reorder_dimensions() {
  %x = stablehlo.constant dense<[[1], [2]]> : tensor<2x1xi32>
  %stacked = stablehlo.broadcast %x, sizes = [2] : (tensor<2x1xi32>) -> tensor<2x2x1xi32>
  check.expect_eq_const %stacked, dense<[[[1], [2]], [[1], [2]]]> : tensor<2x2x1xi32>
  %turned = stablehlo.broadcast_in_dim %x, dims = [1, 0] : (tensor<2x1xi32>) -> tensor<3x2xi32>
  check.expect_eq_const %turned, dense<[[1, 2], [1, 2], [1, 2]]> : tensor<3x2xi32>
  %shape = stablehlo.constant dense<[2, 3]> : tensor<2xi64>
  %open = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] : (tensor<2x1xi32>, tensor<2xi64>) -> tensor<?x?xi32>
  check.expect_eq_const %open, dense<[[1, 1, 1], [2, 2, 2]]> : tensor<2x3xi32>
  return
}

func.func @elements_are_transposed_reversed_and_joined() {
  %x = stablehlo.constant dense<[[[1, 2, 3]], [[4, 5, 6]]]> : tensor<2x1x3xi32>
  %turned = stablehlo.transpose %x, dims = [1, 2, 0] : (tensor<2x1x3xi32>) -> tensor<1x3x2xi32>
  check.expect_eq_const %turned, dense<[[[1, 4], [2, 5], [3, 6]]]> : tensor<1x3x2xi32>
  %reversed = stablehlo.reverse %x, dims = [2, 0] : tensor<2x1x3xi32>
  %none = stablehlo.constant dense<> : tensor<2x0x3xi32>
  %joined = stablehlo.concatenate %x, %none, %reversed, dim = 1
    : (tensor<2x1x3xi32>, tensor<2x0x3xi32>, tensor<2x1x3xi32>) -> tensor<2x2x3xi32>
  check.expect_eq_const %joined, dense<[[[1, 2, 3], [6, 5, 4]], [[4, 5, 6], [3, 2, 1]]]> : tensor<2x2x3xi32>
  return
}

func.func @slices_and_padding_may_come_from_data() {
  %x = stablehlo.constant dense<[10, 11, 12, 13, 14, 15]> : tensor<6xi32>
  %one = stablehlo.constant dense<[1]> : tensor<1xi32>
  %two = stablehlo.constant dense<[2]> : tensor<1xi32>
  %six = stablehlo.constant dense<[6]> : tensor<1xi32>
  %odd = stablehlo.real_dynamic_slice %x, %one, %six, %two
    : (tensor<6xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  check.expect_eq_const %odd, dense<[11, 13, 15]> : tensor<3xi32>
  %fill = stablehlo.constant dense<7> : tensor<i32>
  %cut = stablehlo.constant dense<[-1]> : tensor<1xi32>
  %padded = stablehlo.dynamic_pad %odd, %fill, %cut, %two, %one
    : (tensor<?xi32>, tensor<i32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  check.expect_eq_const %padded, dense<[7, 13, 7, 15, 7, 7]> : tensor<6xi32>
  return
}

func.func @a_size_that_was_set_is_read_back() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %short = stablehlo.set_dimension_size %x, %two, dim = 1
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x?xi32, #stablehlo.bounds<?, 3>>
  check.expect_eq_const %short, dense<[[1, 2], [4, 5]]> : tensor<2x2xi32>
  %size = stablehlo.get_dimension_size %short, dim = 1 : (tensor<2x?xi32, #stablehlo.bounds<?, 3>>) -> tensor<i32>
  check.expect_eq %size, %two : tensor<i32>
  return
}
