func.func @integer_division_by_zero_gives_what_xla_does() {
  %x = stablehlo.constant dense<[7, -7, 5, -2147483648]> : tensor<4xi32>
  %y = stablehlo.constant dense<[2, 2, 0, -1]> : tensor<4xi32>
  %quotient = stablehlo.divide %x, %y : tensor<4xi32>
  check.expect_eq_const %quotient, dense<[3, -3, -1, -2147483648]> : tensor<4xi32>
  %rest = stablehlo.remainder %x, %y : tensor<4xi32>
  check.expect_eq_const %rest, dense<[1, -1, 5, 0]> : tensor<4xi32>
  return
}

func.func @bits_are_counted_and_shifted_in_the_width_of_the_type() {
  %x = stablehlo.constant dense<[-8, 0, 5, -1]> : tensor<4xi4>
  %by = stablehlo.constant dense<[1, 1, 4, -1]> : tensor<4xi4>
  %logical = stablehlo.shift_right_logical %x, %by : tensor<4xi4>
  check.expect_eq_const %logical, dense<[4, 0, 0, 0]> : tensor<4xi4>
  %arithmetic = stablehlo.shift_right_arithmetic %x, %by : tensor<4xi4>
  check.expect_eq_const %arithmetic, dense<[-4, 0, 0, -1]> : tensor<4xi4>
  %zeros = stablehlo.count_leading_zeros %x : tensor<4xi4>
  check.expect_eq_const %zeros, dense<[0, 4, 1, 0]> : tensor<4xi4>
  %wide = stablehlo.constant dense<[-1, 0x100000001]> : tensor<2xi64>
  %ones = stablehlo.popcnt %wide : tensor<2xi64>
  check.expect_eq_const %ones, dense<[64, 2]> : tensor<2xi64>
  return
}

func.func @bitcasts_put_low_bits_first() {
  %x = stablehlo.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %halves = stablehlo.bitcast_convert %x : (tensor<2xf32>) -> tensor<2x2xui16>
  check.expect_eq_const %halves, dense<[[0, 0x3F80], [0, 0xC000]]> : tensor<2x2xui16>
  %whole = stablehlo.bitcast_convert %x : (tensor<2xf32>) -> tensor<ui64>
  check.expect_eq_const %whole, dense<0xC00000003F800000> : tensor<ui64>
  return
}

func.func @floats_round_as_asked() {
  %x = stablehlo.constant dense<[0.49999997, -2.5, 2049.0, 65520.0, 1.0e-6]> : tensor<5xf32>
  %away = stablehlo.round_nearest_afz %x : tensor<5xf32>
  check.expect_eq_const %away, dense<[0.0, -3.0, 2049.0, 65520.0, 0.0]> : tensor<5xf32>
  %half = stablehlo.reduce_precision %x, format = e5m10 : tensor<5xf32>
  check.expect_eq_const %half, dense<[0.5, -2.5, 2048.0, 0x7F800000, 0.0]> : tensor<5xf32>
  return
}

func.func @total_order_tells_zeros_and_nans_apart() {
  %x = stablehlo.constant dense<[-0.0, 0x7F800000, 0xFFC00000, 2.0]> : tensor<4xf32>
  %y = stablehlo.constant dense<[0.0, 0x7FC00000, 0xFF800000, 1.0]> : tensor<4xf32>
  %less = stablehlo.compare LT, %x, %y, TOTALORDER : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  check.expect_eq_const %less, dense<[true, true, true, false]> : tensor<4xi1>
  return
}

func.func @special_functions_have_their_known_values() {
  %x = stablehlo.constant dense<[0.5, -0.5, 1.0, 25.0]> : tensor<4xf32>
  %log_gamma = chlo.lgamma %x : tensor<4xf32> -> tensor<4xf32>
  check.expect_almost_eq_const %log_gamma, dense<[0.5723649, 1.2655121, 0.0, 54.784729]> : tensor<4xf32>
  %digamma = chlo.digamma %x : tensor<4xf32> -> tensor<4xf32>
  check.expect_almost_eq_const %digamma, dense<[-1.96351, 0.03649, -0.5772157, 3.1987425]> : tensor<4xf32>
  %inverse = chlo.erf_inv %x : tensor<4xf32> -> tensor<4xf32>
  check.expect_almost_eq_const %inverse, dense<[0.4769363, -0.4769363, 0x7F800000, 0x7FC00000]> : tensor<4xf32>
  %cubes = stablehlo.constant dense<[-27.0, 0.0, 0.125, 1.0e30]> : tensor<4xf32>
  %roots = stablehlo.cbrt %cubes : tensor<4xf32>
  %want = stablehlo.constant dense<[-3.0, 0.0, 0.5, 1.0e10]> : tensor<4xf32>
  check.expect_close %roots, %want, max_ulp_difference = 1 : tensor<4xf32>, tensor<4xf32>
  return
}

func.func @logic_works_on_bits_and_on_bools() {
  %x = stablehlo.constant dense<[12, -1, 1, 64]> : tensor<4xi8>
  %y = stablehlo.constant dense<[6, 7, 8, 1]> : tensor<4xi8>
  %both = stablehlo.and %x, %y : tensor<4xi8>
  check.expect_eq_const %both, dense<[4, 7, 0, 0]> : tensor<4xi8>
  %either = stablehlo.or %x, %y : tensor<4xi8>
  check.expect_eq_const %either, dense<[14, -1, 9, 65]> : tensor<4xi8>
  %flipped = stablehlo.not %x : tensor<4xi8>
  check.expect_eq_const %flipped, dense<[-13, 0, -2, -65]> : tensor<4xi8>
  %shifted = stablehlo.shift_left %x, %y : tensor<4xi8>
  check.expect_eq_const %shifted, dense<[0, -128, 0, -128]> : tensor<4xi8>
  %p = stablehlo.constant dense<[true, false]> : tensor<2xi1>
  %opposite = stablehlo.not %p : tensor<2xi1>
  check.expect_eq_const %opposite, dense<[false, true]> : tensor<2xi1>
  %sum = stablehlo.add %p, %p : tensor<2xi1>
  check.expect_eq %sum, %p : tensor<2xi1>
  return
}

func.func @a_negative_power_of_an_integer_is_truncated() {
  %x = stablehlo.constant dense<[-2, 2, -1, 1, 0]> : tensor<5xi32>
  %y = stablehlo.constant dense<[5, -1, -3, -2, 0]> : tensor<5xi32>
  %power = stablehlo.power %x, %y : tensor<5xi32>
  check.expect_eq_const %power, dense<[-32, 0, -1, 1, 1]> : tensor<5xi32>
  return
}

func.func @the_upper_bound_of_a_clamp_wins() {
  %low = stablehlo.constant dense<2> : tensor<i32>
  %x = stablehlo.constant dense<[0, 3, 9, 0]> : tensor<4xi32>
  %high = stablehlo.constant dense<[5, 5, 5, 1]> : tensor<4xi32>
  %kept = stablehlo.clamp %low, %x, %high : (tensor<i32>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  check.expect_eq_const %kept, dense<[2, 3, 5, 1]> : tensor<4xi32>
  return
}

func.func @conversion_truncates_and_tests_for_zero() {
  %x = chlo.constant dense<[-1.75, 0.25, -0.0, 100.5]> : tensor<4xf32>
  %whole = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi8>
  check.expect_eq_const %whole, dense<[-1, 0, 0, 100]> : tensor<4xi8>
  %flags = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi1>
  check.expect_eq_const %flags, dense<[true, true, false, true]> : tensor<4xi1>
  return
}

func.func @the_next_float_is_one_step_of_its_own_type() {
  %x = stablehlo.constant dense<[1.0, 1.0, -2.0, 65504.0]> : tensor<4xf16>
  %y = stablehlo.constant dense<[2.0, 0.0, -2.0, 0x7C00]> : tensor<4xf16>
  %next = chlo.next_after %x, %y : tensor<4xf16>, tensor<4xf16> -> tensor<4xf16>
  check.expect_eq_const %next, dense<[0x3C01, 0x3BFF, -2.0, 0x7C00]> : tensor<4xf16>
  return
}

func.func @a_constant_like_a_tensor_keeps_every_bit() {
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %halves = "chlo.constant_like"(%x) <{value = 0.5 : f32}> : (tensor<2xf32>) -> tensor<2xf32>
  check.expect_eq_const %halves, dense<0.5> : tensor<2xf32>
  %n = stablehlo.constant dense<[1, 2]> : tensor<2xi64>
  %odd = "chlo.constant_like"(%n) <{value = 9007199254740993 : i64}> : (tensor<2xi64>) -> tensor<2xi64>
  check.expect_eq_const %odd, dense<9007199254740993> : tensor<2xi64>
  return
}
