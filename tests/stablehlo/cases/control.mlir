func.func @a_loop_counts_carries_and_hands_on() {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %list = stablehlo.constant dense<[5, 6, 7]> : tensor<3xi32>
  %0:3 = stablehlo.while(%i = %zero, %from = %list, %to = %list) : tensor<i32>, tensor<3xi32>, tensor<3xi32>
  cond {
    %goes = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes : tensor<i1>
  } do {
    %item = stablehlo.dynamic_slice %from, %i, sizes = [1] : (tensor<3xi32>, tensor<i32>) -> tensor<1xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %written = stablehlo.dynamic_update_slice %to, %item, %next
      : (tensor<3xi32>, tensor<1xi32>, tensor<i32>) -> tensor<3xi32>
    stablehlo.return %next, %from, %written : tensor<i32>, tensor<3xi32>, tensor<3xi32>
  }
  check.expect_eq %0#0, %three : tensor<i32>
  check.expect_eq_const %0#2, dense<[5, 5, 7]> : tensor<3xi32>
  return
}

func.func private @twice(%x: tensor<2xi32>) -> tensor<2xi32> {
  %sum = stablehlo.add %x, %x : tensor<2xi32>
  return %sum : tensor<2xi32>
}

func.func @an_index_out_of_range_takes_the_last_case() {
  %x = stablehlo.constant dense<[-1, 4]> : tensor<2xi32>
  %first = stablehlo.slice %x [0:1] : (tensor<2xi32>) -> tensor<1xi32>
  %index = stablehlo.reshape %first : (tensor<1xi32>) -> tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    %same = stablehlo.tuple %x : tuple<tensor<2xi32>>
    stablehlo.return %same : tuple<tensor<2xi32>>
  }, {
    %doubled = stablehlo.composite "test.twice" %x {decomposition = @twice} : (tensor<2xi32>) -> tensor<2xi32>
    %other = stablehlo.tuple %doubled : tuple<tensor<2xi32>>
    stablehlo.return %other : tuple<tensor<2xi32>>
  }) : (tensor<i32>) -> tuple<tensor<2xi32>>
  %1 = stablehlo.get_tuple_element %0[0] : (tuple<tensor<2xi32>>) -> tensor<2xi32>
  check.expect_eq_const %1, dense<[-2, 8]> : tensor<2xi32>
  return
}

// The first vector of the cipher's authors.
func.func @the_bit_generator_is_threefry() {
  %state = stablehlo.constant dense<[0, 0]> : tensor<2xui64>
  %next, %bits = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<1xui64>)
  check.expect_eq_const %bits, dense<0x99BA4EFE6B200159> : tensor<1xui64>
  check.expect_eq_const %next, dense<[0, 1]> : tensor<2xui64>
  return
}

func.func @uniform_numbers_fill_their_range_and_no_more() {
  %low = stablehlo.constant dense<-2> : tensor<i32>
  %high = stablehlo.constant dense<3> : tensor<i32>
  %shape = stablehlo.constant dense<200> : tensor<1xi64>
  %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM
    : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<200xi32>
  %least = stablehlo.reduce(%0 init: %high) applies stablehlo.minimum across dimensions = [0]
    : (tensor<200xi32>, tensor<i32>) -> tensor<i32>
  %most = stablehlo.reduce(%0 init: %low) applies stablehlo.maximum across dimensions = [0]
    : (tensor<200xi32>, tensor<i32>) -> tensor<i32>
  check.expect_eq %least, %low : tensor<i32>
  check.expect_eq_const %most, dense<2> : tensor<i32>
  return
}

func.func @if_runs_the_branch_that_the_data_picks() {
  %flags = stablehlo.constant dense<[false]> : tensor<1xi1>
  %flag = stablehlo.reshape %flags : (tensor<1xi1>) -> tensor<i1>
  %x = stablehlo.constant dense<[1, -2]> : tensor<2xi32>
  %y = "stablehlo.if"(%flag) ({
    stablehlo.return %x : tensor<2xi32>
  }, {
    %negated = stablehlo.negate %x : tensor<2xi32>
    stablehlo.return %negated : tensor<2xi32>
  }) : (tensor<i1>) -> tensor<2xi32>
  check.expect_eq_const %y, dense<[-1, 2]> : tensor<2xi32>
  return
}

func.func @a_barrier_hands_on_tensors_and_tokens() {
  %first = stablehlo.create_token : !stablehlo.token
  %second = stablehlo.after_all %first, %first : !stablehlo.token
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %same:2 = stablehlo.optimization_barrier %second, %x : !stablehlo.token, tensor<2xi32>
  stablehlo.optimization_barrier()
  check.expect_eq_const %same#1, dense<[1, 2]> : tensor<2xi32>
  return
}

sdy.mesh @mesh = <["a"=1]>

func.func @there_is_one_device() {
  %partition = stablehlo.partition_id : tensor<ui32>
  check.expect_eq_const %partition, dense<0> : tensor<ui32>
  %replica = stablehlo.replica_id : tensor<ui32>
  check.expect_eq_const %replica, dense<0> : tensor<ui32>
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %constrained = sdy.sharding_constraint %x <@mesh, [{"a"}]> : tensor<2xi32>
  %sharded = stablehlo.custom_call @Sharding(%constrained) {mhlo.sharding = "{replicated}"} : (tensor<2xi32>) -> tensor<2xi32>
  %placed = stablehlo.custom_call @annotate_device_placement(%sharded) : (tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %placed, dense<[1, 2]> : tensor<2xi32>
  return
}

func.func @a_composite_with_regions_runs_its_decomposition() {
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %y = stablehlo.composite "mine.twice" %x ({
  ^bb0(%a: tensor<i32>):
    stablehlo.return %a : tensor<i32>
  }) {decomposition = @twice} : (tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %y, dense<[2, 4]> : tensor<2xi32>
  return
}
