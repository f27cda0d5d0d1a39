// The expected values are mpmath's, rounded to f32.

func.func @the_scaled_bessel_function_is_odd() {
  %x = stablehlo.constant dense<[-30.0, -1.0, 0.0, 5.0, 19.5]> : tensor<5xf32>
  %bessel_i1e = chlo.bessel_i1e %x : tensor<5xf32> -> tensor<5xf32>
  check.expect_almost_eq_const %bessel_i1e, dense<[-0.07191633, -0.20791042, 0.0, 0.16397227, 0.088576086]> : tensor<5xf32>
  return
}

func.func @polygamma_takes_whole_orders_and_negative_arguments() {
  %n = stablehlo.constant dense<[0.0, 1.0, 2.0, 3.0, 1.0, 2.0, 1.0, 0.5]> : tensor<8xf32>
  %x = stablehlo.constant dense<[2.0, 0.5, 1.0, 4.0, -9.5, -20.375, 0x7F800000, 1.0]> : tensor<8xf32>
  %polygamma = chlo.polygamma %n, %x : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  check.expect_almost_eq_const %polygamma, dense<[0.42278433, 4.934802, -2.4041138, 0.04486533, 9.769688, 30.091244, 0.0, 0x7FC00000]> : tensor<8xf32>
  return
}

func.func @zeta_has_poles_and_takes_negative_offsets_for_whole_powers() {
  %s = stablehlo.constant dense<[2.0, 1.5, 3.0, 2.0, 1.0, 0.5, 2.0, 2.5]> : tensor<8xf32>
  %q = stablehlo.constant dense<[1.0, 20.0, -0.25, -30.5, 1.0, 1.0, -12.0, -0.5]> : tensor<8xf32>
  %zeta = chlo.zeta %s, %q : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  check.expect_almost_eq_const %zeta, dense<[1.644934, 0.45287362, -61.348682, 9.837349, 0x7F800000, 0x7FC00000, 0x7F800000, 0x7FC00000]> : tensor<8xf32>
  return
}
