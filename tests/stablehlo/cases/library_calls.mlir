func.func @lapack_in_f32() {
  %x = stablehlo.constant dense<[[3.0, 4.0], [4.0, 3.0]]> : tensor<2x2xf32>
  %lu:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  check.expect_almost_eq_const %lu#0, dense<[[4.0, 3.0], [0.75, 1.75]]> : tensor<2x2xf32>
  check.expect_eq_const %lu#1, dense<[2, 2]> : tensor<2xi32>
  %qr:2 = stablehlo.custom_call @lapack_sgeqrf_ffi(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)
  %q = stablehlo.custom_call @lapack_sorgqr_ffi(%qr#0, %qr#1) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf32>
  %eigen:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%x) {mhlo.backend_config = {uplo = 76 : ui8}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<i32>)
  check.expect_almost_eq_const %eigen#1, dense<[-1.0, 7.0]> : tensor<2xf32>
  %root:2 = stablehlo.custom_call @lapack_spotrf_ffi(%x) {mhlo.backend_config = {uplo = 76 : ui8}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
  check.expect_eq_const %root#1, dense<1> : tensor<i32>
  %svd:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%x) {mhlo.backend_config = {mode = 65 : ui8}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<i32>)
  check.expect_almost_eq_const %svd#1, dense<[7.0, 1.0]> : tensor<2xf32>
  %solved = stablehlo.custom_call @lapack_strsm_ffi(%x, %x)
    {mhlo.backend_config = {diag = 85 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 76 : ui8}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %solved, dense<[[3.0, 4.0], [-8.0, -13.0]]> : tensor<2x2xf32>
  return
}

func.func @lapack_in_f64() {
  %x = stablehlo.constant dense<[[3.0, 4.0], [4.0, 3.0]]> : tensor<2x2xf64>
  %lu:3 = stablehlo.custom_call @lapack_dgetrf_ffi(%x) : (tensor<2x2xf64>) -> (tensor<2x2xf64>, tensor<2xi32>, tensor<i32>)
  check.expect_almost_eq_const %lu#0, dense<[[4.0, 3.0], [0.75, 1.75]]> : tensor<2x2xf64>
  check.expect_eq_const %lu#1, dense<[2, 2]> : tensor<2xi32>
  %qr:2 = stablehlo.custom_call @lapack_dgeqrf_ffi(%x) : (tensor<2x2xf64>) -> (tensor<2x2xf64>, tensor<2xf64>)
  %q = stablehlo.custom_call @lapack_dorgqr_ffi(%qr#0, %qr#1) : (tensor<2x2xf64>, tensor<2xf64>) -> tensor<2x2xf64>
  check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf64>
  %eigen:3 = stablehlo.custom_call @lapack_dsyevd_ffi(%x) {mhlo.backend_config = {uplo = 76 : ui8}}
    : (tensor<2x2xf64>) -> (tensor<2x2xf64>, tensor<2xf64>, tensor<i32>)
  check.expect_almost_eq_const %eigen#1, dense<[-1.0, 7.0]> : tensor<2xf64>
  %root:2 = stablehlo.custom_call @lapack_dpotrf_ffi(%x) {mhlo.backend_config = {uplo = 76 : ui8}}
    : (tensor<2x2xf64>) -> (tensor<2x2xf64>, tensor<i32>)
  check.expect_eq_const %root#1, dense<1> : tensor<i32>
  %svd:5 = stablehlo.custom_call @lapack_dgesdd_ffi(%x) {mhlo.backend_config = {mode = 65 : ui8}}
    : (tensor<2x2xf64>) -> (tensor<2x2xf64>, tensor<2xf64>, tensor<2x2xf64>, tensor<2x2xf64>, tensor<i32>)
  check.expect_almost_eq_const %svd#1, dense<[7.0, 1.0]> : tensor<2xf64>
  %solved = stablehlo.custom_call @lapack_dtrsm_ffi(%x, %x)
    {mhlo.backend_config = {diag = 85 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 76 : ui8}} : (tensor<2x2xf64>, tensor<2x2xf64>) -> tensor<2x2xf64>
  check.expect_almost_eq_const %solved, dense<[[3.0, 4.0], [-8.0, -13.0]]> : tensor<2x2xf64>
  return
}

func.func @cusolver() {
  %x = stablehlo.constant dense<[[3.0, 4.0], [4.0, 3.0]]> : tensor<2x2xf32>
  %lu:3 = stablehlo.custom_call @cusolver_getrf_ffi(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  check.expect_almost_eq_const %lu#0, dense<[[4.0, 3.0], [0.75, 1.75]]> : tensor<2x2xf32>
  check.expect_eq_const %lu#1, dense<[2, 2]> : tensor<2xi32>
  %qr:2 = stablehlo.custom_call @cusolver_geqrf_ffi(%x) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>)
  %q = stablehlo.custom_call @cusolver_orgqr_ffi(%qr#0, %qr#1) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  check.expect_almost_eq_const %q, dense<[[-0.6, -0.8], [-0.8, 0.6]]> : tensor<2x2xf32>
  %eigen:3 = stablehlo.custom_call @cusolver_syevd_ffi(%x) {mhlo.backend_config = {lower = true}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<i32>)
  check.expect_almost_eq_const %eigen#1, dense<[-1.0, 7.0]> : tensor<2xf32>
  %root:2 = stablehlo.custom_call @cusolver_potrf_ffi(%x) {mhlo.backend_config = {lower = true}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
  check.expect_eq_const %root#1, dense<1> : tensor<i32>
  %svd:5 = stablehlo.custom_call @cusolver_gesvdj_ffi(%x) {mhlo.backend_config = {compute_uv = true, full_matrices = true}}
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<i32>)
  check.expect_almost_eq_const %svd#1, dense<[7.0, 1.0]> : tensor<2xf32>
  %swaps = stablehlo.constant dense<[1, 1]> : tensor<2xi32>
  %rows = stablehlo.custom_call @cu_lu_pivots_to_permutation(%swaps) : (tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %rows, dense<[1, 0]> : tensor<2xi32>
  return
}
