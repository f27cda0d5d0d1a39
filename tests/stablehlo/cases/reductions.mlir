func.func @an_initial_value_counts_once() {
  %x = stablehlo.constant dense<[[1, 2, 4], [8, 16, 33]]> : tensor<2x3xi32>
  %init = stablehlo.constant dense<1> : tensor<i32>
  %sums = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<2xi32>
  check.expect_eq_const %sums, dense<[8, 58]> : tensor<2xi32>
  %parities = stablehlo.reduce(%x init: %init) applies stablehlo.xor across dimensions = [1]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<2xi32>
  check.expect_eq_const %parities, dense<[6, 56]> : tensor<2xi32>
  return
}

func.func @a_reducer_takes_its_arguments_in_pairs() {
  %x = stablehlo.constant dense<[3.0, 9.0, -1.0, 4.0]> : tensor<4xf32>
  %places = stablehlo.iota dim = 0 : tensor<4xi32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0:2 = stablehlo.reduce(%x init: %lowest), (%places init: %zero) across dimensions = [0]
    : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %keeps = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %1 = stablehlo.select %keeps, %a, %b : tensor<i1>, tensor<f32>
    %2 = stablehlo.select %keeps, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %1, %2 : tensor<f32>, tensor<i32>
  }
  check.expect_eq_const %0#1, dense<1> : tensor<i32>
  return
}

func.func private @add(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
  %sum = stablehlo.add %a, %b : tensor<i32>
  return %sum : tensor<i32>
}

func.func @only_a_window_as_long_as_its_dimension_is_a_running_sum() {
  %x = stablehlo.constant dense<[1, 2, 4, 8]> : tensor<4xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %running = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = func.call @add(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {window_dimensions = array<i64: 4>, padding = dense<[[0, 3]]> : tensor<1x2xi64>}
    : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  check.expect_eq_const %running, dense<[15, 14, 12, 8]> : tensor<4xi32>
  %moving = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = func.call @add(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {window_dimensions = array<i64: 3>, padding = dense<[[2, 0]]> : tensor<1x2xi64>}
    : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  check.expect_eq_const %moving, dense<[1, 3, 7, 14]> : tensor<4xi32>
  return
}

func.func @overlapping_windows_select_their_first_peak_and_never_padding() {
  %x = stablehlo.constant dense<[-5, -1, -1, -7, -3]> : tensor<5xi32>
  %source = stablehlo.constant dense<[1, 10, 100, 1000, 10000]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = "stablehlo.select_and_scatter"(%x, %source, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %keeps = stablehlo.compare GE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %keeps : tensor<i1>
  }, {
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {window_dimensions = array<i64: 3>, padding = dense<1> : tensor<1x2xi64>}
    : (tensor<5xi32>, tensor<5xi32>, tensor<i32>) -> tensor<5xi32>
  check.expect_eq_const %0, dense<[0, 111, 1000, 0, 10000]> : tensor<5xi32>
  return
}

func.func @sort_is_stable_along_any_dimension() {
  %keys = stablehlo.constant dense<[[1, 0], [3, 0], [1, 2]]> : tensor<3x2xi32>
  %places = stablehlo.iota dim = 0 : tensor<3x2xi32>
  %0:2 = "stablehlo.sort"(%keys, %places) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %i: tensor<i32>, %j: tensor<i32>):
    %before = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<3x2xi32>, tensor<3x2xi32>) -> (tensor<3x2xi32>, tensor<3x2xi32>)
  check.expect_eq_const %0#1, dense<[[1, 2], [0, 0], [2, 1]]> : tensor<3x2xi32>
  return
}

func.func @batch_norm_and_its_gradient_agree_with_the_formulas() {
  %x = stablehlo.constant dense<[[0.0], [0.0], [3.0]]> : tensor<3x1xf32>
  %two = stablehlo.constant dense<2.0> : tensor<1xf32>
  %0:3 = "stablehlo.batch_norm_training"(%x, %two, %two) {epsilon = 2.0 : f32, feature_index = 1 : i64}
    : (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>)
  check.expect_almost_eq_const %0#0, dense<[[1.0], [1.0], [4.0]]> : tensor<3x1xf32>
  %1:3 = "stablehlo.batch_norm_grad"(%x, %two, %0#1, %0#2, %x) {epsilon = 2.0 : f32, feature_index = 1 : i64}
    : (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<3x1xf32>)
    -> (tensor<3x1xf32>, tensor<1xf32>, tensor<1xf32>)
  check.expect_almost_eq_const %1#0, dense<[[-0.5], [-0.5], [1.0]]> : tensor<3x1xf32>
  return
}

func.func @top_k_ranks_a_negative_nan_last() {
  %x = stablehlo.constant dense<[0xFFC00000, 2.0, 0x7FC00000, -1.0]> : tensor<4xf32>
  %0:2 = chlo.top_k(%x, k = 3) : tensor<4xf32> -> (tensor<3xf32>, tensor<3xi32>)
  check.expect_eq_const %0#1, dense<[2, 1, 3]> : tensor<3xi32>
  %1:2 = mhlo.topk(%x, k = 2, largest = false) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
  check.expect_eq_const %1#1, dense<[0, 3]> : tensor<2xi32>
  return
}

func.func @batch_norm_scales_the_dimension_of_the_features() {
  %x = stablehlo.constant dense<[[3.0, 5.0], [2.0, -4.0]]> : tensor<2x2xf32>
  %scale = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %offset = stablehlo.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %mean = stablehlo.constant dense<[1.0, -1.0]> : tensor<2xf32>
  %variance = stablehlo.constant dense<[3.0, 8.0]> : tensor<2xf32>
  %y = "stablehlo.batch_norm_inference"(%x, %scale, %offset, %mean, %variance) {epsilon = 1.0 : f32, feature_index = 0 : i64}
    : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %y, dense<[[12.0, 14.0], [23.0, 17.0]]> : tensor<2x2xf32>
  return
}

func.func @map_takes_operands_of_different_types() {
  %x = stablehlo.constant dense<[1.5, -2.0]> : tensor<2xf32>
  %n = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %y = "stablehlo.map"(%x, %n) ({
  ^bb0(%a: tensor<f32>, %b: tensor<i32>):
    %factor = stablehlo.convert %b : (tensor<i32>) -> tensor<f32>
    %product = stablehlo.multiply %a, %factor : tensor<f32>
    stablehlo.return %product : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  check.expect_eq_const %y, dense<[3.0, -6.0]> : tensor<2xf32>
  return
}
