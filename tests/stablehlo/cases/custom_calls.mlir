func.func private @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %first = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %first : tensor<i1>
}

func.func @approximate_top_k_is_exact() {
  %x = stablehlo.constant dense<[[1.0, 9.0], [5.0, 7.0], [3.0, 8.0]]> : tensor<3x2xf32>
  %rows = stablehlo.iota dim = 0 : tensor<3x2xi32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %nowhere = stablehlo.constant dense<-1> : tensor<i32>
  %top:2 = stablehlo.custom_call @ApproxTopK(%x, %rows, %lowest, %nowhere) {
    called_computations = [@greater],
    mhlo.backend_config = {aggregate_to_topk = true, recall_target = 0.95 : f32, reduction_dim = 0 : i64, top_k = 2 : i64}
  } : (tensor<3x2xf32>, tensor<3x2xi32>, tensor<f32>, tensor<i32>) -> (tensor<2x2xf32>, tensor<2x2xi32>)
  %values = stablehlo.constant dense<[[5.0, 9.0], [3.0, 8.0]]> : tensor<2x2xf32>
  stablehlo.custom_call @check.expect_close(%top#0, %values) : (tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  %places = stablehlo.constant dense<[[1, 0], [2, 2]]> : tensor<2x2xi32>
  stablehlo.custom_call @check.expect_eq(%top#1, %places) : (tensor<2x2xi32>, tensor<2x2xi32>) -> ()
  return
}

func.func @top_k_puts_the_first_of_equals_first() {
  %x = stablehlo.constant dense<[2.0, 7.0, -1.0, 7.0]> : tensor<4xf32>
  %fixed:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3 : i64, largest = true}, mhlo.version = 1 : i64}
    : (tensor<4xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  %values = stablehlo.constant dense<[7.0, 7.0, 2.0]> : tensor<3xf32>
  stablehlo.custom_call @check.expect_almost_eq(%fixed#0, %values) : (tensor<3xf32>, tensor<3xf32>) -> ()
  check.expect_eq_const %fixed#1, dense<[1, 3, 0]> : tensor<3xi32>
  %counts = stablehlo.constant dense<[2]> : tensor<1xi32>
  %k = stablehlo.reshape %counts : (tensor<1xi32>) -> tensor<i32>
  %open:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %k) : (tensor<4xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  check.expect_eq_const %open#0, dense<7.0> : tensor<2xf32>
  check.expect_eq_const %open#1, dense<[1, 3]> : tensor<2xi32>
  return
}

func.func private @add(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
  %sum = stablehlo.add %a, %b : tensor<i32>
  return %sum : tensor<i32>
}

func.func @the_size_and_padding_of_a_window_may_come_from_data() {
  %x = stablehlo.constant dense<[1, 2, 4, 8, 16]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %size = stablehlo.constant dense<[3]> : tensor<1xi32>
  %stride = stablehlo.constant dense<2> : tensor<1xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %padding = stablehlo.constant dense<[[1, 2]]> : tensor<1x2xi32>
  %sums = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%x, %zero, %size, %stride, %one, %one, %padding)
    {called_computations = [@add]}
    : (tensor<5xi32>, tensor<i32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1x2xi32>) -> tensor<?xi32>
  check.expect_eq_const %sums, dense<[3, 14, 24]> : tensor<3xi32>
  return
}

// The bits are Threefry's known answer for a key and counter of zero.
func.func @the_number_of_random_words_may_come_from_data() {
  %state = stablehlo.constant dense<[0, 0]> : tensor<2xui64>
  %shape = stablehlo.constant dense<[1]> : tensor<1xi32>
  %next, %bits = stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator(%state, %shape)
    {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>} : (tensor<2xui64>, tensor<1xi32>) -> (tensor<2xui64>, tensor<?xui64>)
  check.expect_eq_const %bits, dense<0x99BA4EFE6B200159> : tensor<1xui64>
  check.expect_eq_const %next, dense<[0, 1]> : tensor<2xui64>
  return
}

func.func @a_shape_assertion_that_holds_lets_the_run_go_on() {
  %shape = stablehlo.constant dense<[3]> : tensor<1xi32>
  %x = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %holds = stablehlo.compare GT, %size, %two, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%holds, %size) {error_message = "in {}, {0} is too few"} : (tensor<i1>, tensor<i32>) -> ()
  check.expect_eq_const %x, dense<[0, 1, 2]> : tensor<3xi32>
  return
}
