func.func @gather_moves_a_slice_inside() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %starts = stablehlo.constant dense<[[-4, 1], [0, 9000000000]]> : tensor<2x2xi64>
  %0 = "stablehlo.gather"(%x, %starts) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [2], operand_batching_dims = [0],
      start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>,
    slice_sizes = array<i64: 1, 2>
  }> : (tensor<2x3xi32>, tensor<2x2xi64>) -> tensor<2x2x2xi32>
  check.expect_eq_const %0, dense<[[[1, 2], [2, 3]], [[4, 5], [5, 6]]]> : tensor<2x2x2xi32>
  return
}

func.func @scatter_adds_overlaps_and_drops_a_window_that_sticks_out() {
  %x = stablehlo.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %starts = stablehlo.constant dense<[0, 1, 3]> : tensor<3xi32>
  %updates = stablehlo.constant dense<[[10, 20], [100, 200], [1000, 2000]]> : tensor<3x2xi32>
  %0 = "stablehlo.scatter"(%x, %starts, %updates) ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %sum = stablehlo.add %old, %new : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>
  } : (tensor<4xi32>, tensor<3xi32>, tensor<3x2xi32>) -> tensor<4xi32>
  check.expect_eq_const %0, dense<[11, 122, 203, 4]> : tensor<4xi32>
  return
}

func.func @scatter_of_two_tensors_keeps_the_tag_of_the_greatest() {
  %x = stablehlo.constant dense<[5, 0]> : tensor<2xi32>
  %starts = stablehlo.constant dense<[1, 0, 1]> : tensor<3xi32>
  %keys = stablehlo.constant dense<[7, 2, 3]> : tensor<3xi32>
  %tags = stablehlo.constant dense<[10, 20, 30]> : tensor<3xi32>
  %0:2 = "stablehlo.scatter"(%x, %x, %starts, %keys, %tags) ({
  ^bb0(%key: tensor<i32>, %tag: tensor<i32>, %new_key: tensor<i32>, %new_tag: tensor<i32>):
    %wins = stablehlo.compare GT, %new_key, %key : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %1 = stablehlo.maximum %key, %new_key : tensor<i32>
    %2 = stablehlo.select %wins, %new_tag, %tag : tensor<i1>, tensor<i32>
    stablehlo.return %1, %2 : tensor<i32>, tensor<i32>
  }) {
    scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>
  } : (tensor<2xi32>, tensor<2xi32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> (tensor<2xi32>, tensor<2xi32>)
  check.expect_eq_const %0#1, dense<[5, 10]> : tensor<2xi32>
  return
}

func.func @pad_adds_gaps_and_cuts() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi8>
  %nine = stablehlo.constant dense<9> : tensor<i8>
  %0 = stablehlo.pad %x, %nine, low = [-1], high = [2], interior = [1] : (tensor<3xi8>, tensor<i8>) -> tensor<6xi8>
  %1 = stablehlo.slice %0 [1:6:2] : (tensor<6xi8>) -> tensor<3xi8>
  check.expect_eq_const %1, dense<[2, 3, 9]> : tensor<3xi8>
  return
}

func.func @shapes_may_come_from_data() {
  %x = stablehlo.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi32>
  %shape = stablehlo.constant dense<[3, 2]> : tensor<2xi64>
  %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<6xi32>, tensor<2xi64>) -> tensor<?x?xi32>
  %1 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<2xi64>) -> tensor<?x?xi32>
  %2 = stablehlo.multiply %0, %1 : (tensor<?x?xi32>, tensor<?x?xi32>) -> tensor<3x2xi32>
  check.expect_eq_const %2, dense<[[0, 0], [3, 4], [10, 12]]> : tensor<3x2xi32>
  return
}

func.func @the_slice_sizes_of_a_gather_may_come_from_data() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %starts = stablehlo.constant dense<[[1, 0], [0, 2]]> : tensor<2x2xi32>
  %sizes = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %pairs = "stablehlo.dynamic_gather"(%x, %starts, %sizes) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0, 1], index_vector_dim = 1>
  } : (tensor<2x3xi32>, tensor<2x2xi32>, tensor<2xi32>) -> tensor<2x?xi32>
  check.expect_eq_const %pairs, dense<[[4, 5], [2, 3]]> : tensor<2x2xi32>
  return
}
