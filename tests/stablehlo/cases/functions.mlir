// The expected values are NumPy's in f64, rounded to f32.

func.func @exponentials_and_logarithms_hold_at_the_ends_of_their_domains() {
  %x = stablehlo.constant dense<[0xFF800000, -1.0, 0.0, 0.25, 3.0]> : tensor<5xf32>
  %exponential = stablehlo.exponential %x : tensor<5xf32>
  check.expect_almost_eq_const %exponential, dense<[0.0, 0.36787945, 1.0, 1.2840254, 20.085537]> : tensor<5xf32>
  %exponential_minus_one = stablehlo.exponential_minus_one %x : tensor<5xf32>
  check.expect_almost_eq_const %exponential_minus_one, dense<[-1.0, -0.63212055, 0.0, 0.28402543, 19.085537]> : tensor<5xf32>
  %log = stablehlo.log %x : tensor<5xf32>
  check.expect_almost_eq_const %log, dense<[0x7FC00000, 0x7FC00000, 0xFF800000, -1.3862944, 1.0986123]> : tensor<5xf32>
  %log_plus_one = stablehlo.log_plus_one %x : tensor<5xf32>
  check.expect_almost_eq_const %log_plus_one, dense<[0x7FC00000, 0xFF800000, 0.0, 0.22314355, 1.3862944]> : tensor<5xf32>
  %logistic = stablehlo.logistic %x : tensor<5xf32>
  check.expect_almost_eq_const %logistic, dense<[0.0, 0.26894143, 0.5, 0.5621765, 0.95257413]> : tensor<5xf32>
  %tanh = stablehlo.tanh %x : tensor<5xf32>
  check.expect_almost_eq_const %tanh, dense<[-1.0, -0.7615942, 0.0, 0.24491866, 0.9950548]> : tensor<5xf32>
  %sqrt = stablehlo.sqrt %x : tensor<5xf32>
  check.expect_almost_eq_const %sqrt, dense<[0x7FC00000, 0x7FC00000, 0.0, 0.5, 1.7320508]> : tensor<5xf32>
  %rsqrt = stablehlo.rsqrt %x : tensor<5xf32>
  check.expect_almost_eq_const %rsqrt, dense<[0x7FC00000, 0x7FC00000, 0x7F800000, 2.0, 0.57735026]> : tensor<5xf32>
  %atan = chlo.atan %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %atan, dense<[-1.5707964, -0.7853982, 0.0, 0.24497867, 1.2490457]> : tensor<5xf32>
  %erfc = chlo.erfc %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %erfc, dense<[2.0, 1.8427008, 1.0, 0.7236736, 2.2090497e-05]> : tensor<5xf32>
  %square = chlo.square %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %square, dense<[0x7F800000, 1.0, 0.0, 0.0625, 9.0]> : tensor<5xf32>
  return
}

func.func @circular_functions_reduce_their_angle() {
  %x = stablehlo.constant dense<[-2.0, 0.0, 0.5, 100.0, 0x7F800000]> : tensor<5xf32>
  %sine = stablehlo.sine %x : tensor<5xf32>
  check.expect_almost_eq_const %sine, dense<[-0.9092974, 0.0, 0.47942555, -0.50636566, 0x7FC00000]> : tensor<5xf32>
  %cosine = stablehlo.cosine %x : tensor<5xf32>
  check.expect_almost_eq_const %cosine, dense<[-0.41614684, 1.0, 0.87758255, 0.8623189, 0x7FC00000]> : tensor<5xf32>
  %tan = stablehlo.tan %x : tensor<5xf32>
  check.expect_almost_eq_const %tan, dense<[2.1850398, 0.0, 0.5463025, -0.58721393, 0x7FC00000]> : tensor<5xf32>
  return
}

func.func @chlo_mhlo_and_custom_calls_name_the_same_functions() {
  %x = stablehlo.constant dense<[-1.0, -0.25, 0.75, 1.0, 2.5]> : tensor<5xf32>
  %acos = chlo.acos %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %acos, dense<[3.1415927, 1.8234766, 0.7227343, 0.0, 0x7FC00000]> : tensor<5xf32>
  %acos_mhlo = mhlo.acos %x : tensor<5xf32>
  check.expect_almost_eq %acos_mhlo, %acos : tensor<5xf32>
  %acos_call = stablehlo.custom_call @mhlo.acos(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %acos_call, %acos : tensor<5xf32>
  %acosh = chlo.acosh %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %acosh, dense<[0x7FC00000, 0x7FC00000, 0x7FC00000, 0.0, 1.5667993]> : tensor<5xf32>
  %acosh_mhlo = mhlo.acosh %x : tensor<5xf32>
  check.expect_almost_eq %acosh_mhlo, %acosh : tensor<5xf32>
  %acosh_call = stablehlo.custom_call @mhlo.acosh(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %acosh_call, %acosh : tensor<5xf32>
  %asin = chlo.asin %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %asin, dense<[-1.5707964, -0.25268024, 0.8480621, 1.5707964, 0x7FC00000]> : tensor<5xf32>
  %asin_mhlo = mhlo.asin %x : tensor<5xf32>
  check.expect_almost_eq %asin_mhlo, %asin : tensor<5xf32>
  %asin_call = stablehlo.custom_call @mhlo.asin(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %asin_call, %asin : tensor<5xf32>
  %asinh = chlo.asinh %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %asinh, dense<[-0.8813736, -0.24746646, 0.6931472, 0.8813736, 1.6472311]> : tensor<5xf32>
  %asinh_mhlo = mhlo.asinh %x : tensor<5xf32>
  check.expect_almost_eq %asinh_mhlo, %asinh : tensor<5xf32>
  %asinh_call = stablehlo.custom_call @mhlo.asinh(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %asinh_call, %asinh : tensor<5xf32>
  %atanh = chlo.atanh %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %atanh, dense<[0xFF800000, -0.25541282, 0.97295505, 0x7F800000, 0x7FC00000]> : tensor<5xf32>
  %atanh_mhlo = mhlo.atanh %x : tensor<5xf32>
  check.expect_almost_eq %atanh_mhlo, %atanh : tensor<5xf32>
  %atanh_call = stablehlo.custom_call @mhlo.atanh(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %atanh_call, %atanh : tensor<5xf32>
  %cosh = chlo.cosh %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %cosh, dense<[1.5430807, 1.0314131, 1.2946833, 1.5430807, 6.1322894]> : tensor<5xf32>
  %cosh_mhlo = mhlo.cosh %x : tensor<5xf32>
  check.expect_almost_eq %cosh_mhlo, %cosh : tensor<5xf32>
  %cosh_call = stablehlo.custom_call @mhlo.cosh(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %cosh_call, %cosh : tensor<5xf32>
  %erf = chlo.erf %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %erf, dense<[-0.8427008, -0.2763264, 0.71115565, 0.8427008, 0.999593]> : tensor<5xf32>
  %erf_mhlo = mhlo.erf %x : tensor<5xf32>
  check.expect_almost_eq %erf_mhlo, %erf : tensor<5xf32>
  %erf_call = stablehlo.custom_call @mhlo.erf(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %erf_call, %erf : tensor<5xf32>
  %sinh = chlo.sinh %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %sinh, dense<[-1.1752012, -0.25261232, 0.8223167, 1.1752012, 6.0502043]> : tensor<5xf32>
  %sinh_mhlo = mhlo.sinh %x : tensor<5xf32>
  check.expect_almost_eq %sinh_mhlo, %sinh : tensor<5xf32>
  %sinh_call = stablehlo.custom_call @mhlo.sinh(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %sinh_call, %sinh : tensor<5xf32>
  %tan = chlo.tan %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %tan, dense<[-1.5574077, -0.25534192, 0.93159646, 1.5574077, -0.7470223]> : tensor<5xf32>
  %tan_mhlo = mhlo.tan %x : tensor<5xf32>
  check.expect_almost_eq %tan_mhlo, %tan : tensor<5xf32>
  %tan_call = stablehlo.custom_call @mhlo.tan(%x) {mhlo.version = 1 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  check.expect_almost_eq %tan_call, %tan : tensor<5xf32>
  return
}

func.func @powers_and_angles_follow_the_signs_of_both_operands() {
  %x = stablehlo.constant dense<[-2.0, -2.0, 0.0, 9.0, -0.0]> : tensor<5xf32>
  %y = stablehlo.constant dense<[3.0, 0.5, 0.0, -0.5, -1.0]> : tensor<5xf32>
  %power = stablehlo.power %x, %y : tensor<5xf32>
  check.expect_almost_eq_const %power, dense<[-8.0, 0x7FC00000, 1.0, 0.33333334, 0xFF800000]> : tensor<5xf32>
  %atan2 = stablehlo.atan2 %x, %y : tensor<5xf32>
  check.expect_almost_eq_const %atan2, dense<[-0.5880026, -1.3258177, 0.0, 1.6262949, -3.1415927]> : tensor<5xf32>
  %subtract = stablehlo.subtract %x, %y : tensor<5xf32>
  check.expect_almost_eq_const %subtract, dense<[-5.0, -2.5, 0.0, 9.5, 1.0]> : tensor<5xf32>
  return
}

func.func @signs_and_whole_parts_keep_a_nan() {
  %x = stablehlo.constant dense<[-2.5, -0.5, 1.5, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %abs = stablehlo.abs %x : tensor<5xf32>
  check.expect_almost_eq_const %abs, dense<[2.5, 0.5, 1.5, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %negate = stablehlo.negate %x : tensor<5xf32>
  check.expect_almost_eq_const %negate, dense<[2.5, 0.5, -1.5, -8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %sign = stablehlo.sign %x : tensor<5xf32>
  check.expect_almost_eq_const %sign, dense<[-1.0, -1.0, 1.0, 1.0, 0x7FC00000]> : tensor<5xf32>
  %ceil = stablehlo.ceil %x : tensor<5xf32>
  check.expect_almost_eq_const %ceil, dense<[-2.0, -0.0, 2.0, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %floor = stablehlo.floor %x : tensor<5xf32>
  check.expect_almost_eq_const %floor, dense<[-3.0, -1.0, 1.0, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %round_nearest_even = stablehlo.round_nearest_even %x : tensor<5xf32>
  check.expect_almost_eq_const %round_nearest_even, dense<[-2.0, -0.0, 2.0, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %real = stablehlo.real %x : tensor<5xf32>
  check.expect_almost_eq_const %real, dense<[-2.5, -0.5, 1.5, 8.388609e+06, 0x7FC00000]> : tensor<5xf32>
  %imag = stablehlo.imag %x : tensor<5xf32>
  check.expect_almost_eq_const %imag, dense<[0.0, 0.0, 0.0, 0.0, 0.0]> : tensor<5xf32>
  return
}

func.func @a_nan_is_neither_finite_nor_infinite() {
  %x = stablehlo.constant dense<[0xFF800000, 3.0e+38, 0x7F800000, 0x7FC00000]> : tensor<4xf32>
  %is_finite = stablehlo.is_finite %x : (tensor<4xf32>) -> tensor<4xi1>
  check.expect_eq_const %is_finite, dense<[false, true, false, false]> : tensor<4xi1>
  %is_inf = chlo.is_inf %x : tensor<4xf32> -> tensor<4xi1>
  check.expect_eq_const %is_inf, dense<[true, false, true, false]> : tensor<4xi1>
  %is_neg_inf = chlo.is_neg_inf %x : tensor<4xf32> -> tensor<4xi1>
  check.expect_eq_const %is_neg_inf, dense<[true, false, false, false]> : tensor<4xi1>
  %is_pos_inf = chlo.is_pos_inf %x : tensor<4xf32> -> tensor<4xi1>
  check.expect_eq_const %is_pos_inf, dense<[false, false, true, false]> : tensor<4xi1>
  return
}
