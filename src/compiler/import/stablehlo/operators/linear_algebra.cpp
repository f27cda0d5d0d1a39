// Solves and factorisations. JAX writes most as calls of XLA, LAPACK or cuSOLVER, by the platform that it exports for.
#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/factorization.h"
#include "compiler/ops/linear_solve.h"

namespace isorun::compiler::import::stablehlo {
namespace {

Tensor transposed_if(Builder& b, bool condition, const Tensor& x) {
  return condition ? ops::transpose_matrices(b, x) : x;
}

Tensor solve_either_side(Context& c, bool is_right, bool transposes, ops::Triangle triangle) {
  // x a = b is a' x' = b'.
  const bool flips = transposes != is_right;
  triangle.is_lower ^= flips;
  const Tensor matrix = transposed_if(c.b, flips, c.input(0));
  return transposed_if(c.b, is_right,
                       ops::solve_triangular(c.b, matrix, triangle, transposed_if(c.b, is_right, c.input(1))));
}

Results triangular_solve(Context& c) {
  return solve_either_side(c, c.attributes.integer_at("left_side") == 0,
                           c.attributes.text_at("transpose_a") != "NO_TRANSPOSE",
                           {c.attributes.integer_at("lower") != 0, c.attributes.integer_at("unit_diagonal") != 0});
}

Tensor cholesky_of_half(Context& c, bool is_lower) {
  return transposed_if(c.b, !is_lower, ops::cholesky(c.b, transposed_if(c.b, !is_lower, c.input(0))));
}

/// LAPACK's are letters, and cuSOLVER's flags.
int64_t call_option(const Context& c, std::string_view key, std::optional<int64_t> otherwise = {}) {
  return c.attributes.at("mhlo.backend_config").integer_at(key, otherwise);
}

bool reads_lower_half(const Context& c) { return call_option(c, "uplo", 0) == 'L' || call_option(c, "lower", 0) != 0; }

Shape matrix_batch(const Context& c) { return ops::sublist(c.input(0).shape, 0, c.input(0).rank() - 2); }

/// The status of a routine that has not failed.
Tensor no_failure(Context& c) { return ops::zeros(c.b, DType::I32, matrix_batch(c)); }

Results xla_lu(Context& c) {
  const auto [matrices, pivots] = ops::factor_lu(c.b, c.input(0));
  return Tensors{matrices, pivots, ops::pivots_to_permutation(c.b, pivots, matrices.shape[matrices.rank() - 2])};
}

Results getrf(Context& c) {
  const auto [matrices, pivots] = ops::factor_lu(c.b, c.input(0));
  return Tensors{matrices, ops::unary(c.b, pivots, [](const Expr& row) { return row + 1; }), no_failure(c)};
}

Results permutation_of_pivots(Context& c) {
  const std::optional<Ints>& declared = Context::tensor_result(c.op, 0).shape;
  if (!declared || declared->empty() || declared->back() == kDynamicSize)
    user_error("its result must have a fixed length");
  return ops::pivots_to_permutation(c.b, c.input(0), declared->back());
}

Results geqrf(Context& c) {
  const auto [matrices, scales] = ops::factor_qr(c.b, c.input(0));
  return Tensors{matrices, scales};
}

Results orgqr(Context& c) {
  ops::require_min_rank(c.input(0), 2, "the matrix");
  return ops::multiply_reflections(c.b, {c.input(0), c.input(1)}, c.input(0).shape.back());
}

Tensors eigensystem_of_half(Context& c, bool is_lower) {
  const auto [vectors, values] = ops::symmetric_eigensystem(c.b, transposed_if(c.b, !is_lower, c.input(0)));
  return {vectors, values};
}

Results syevd(Context& c) {
  Tensors results = eigensystem_of_half(c, reads_lower_half(c));
  results.push_back(no_failure(c));
  return results;
}

Results potrf(Context& c) {
  const Tensor root = cholesky_of_half(c, reads_lower_half(c));
  const Tensor fails =
      c.b.reduce(ScalarOp::Or, matrix_batch(c), {root.shape.back()},
                 [&](const Position& p, const Position& k) { return !gt(root.at(ops::joined(p, {k[0], k[0]})), 0); });
  return Tensors{root, ops::convert(c.b, fails, DType::I32)};
}

Results trsm(Context& c) {
  return solve_either_side(c, call_option(c, "side") == 'R', call_option(c, "trans_x") != 'N',
                           {reads_lower_half(c), call_option(c, "diag") == 'U'});
}

/// The first result is scratch. So are the vectors, unless they are asked for.
Tensors singular_results(Context& c, bool has_vectors, bool is_full, bool transposes_right) {
  const auto [left, values, right] = ops::factor_singular(c.b, c.input(0), is_full);
  const auto vectors = [&](size_t i, const Tensor& found) {
    return has_vectors ? found : ops::zeros(c.b, found.type, c.result_shape(i));
  };
  return {c.input(0), values, vectors(2, left), vectors(3, transposed_if(c.b, transposes_right, right)), no_failure(c)};
}

Results gesdd(Context& c) {
  return singular_results(c, call_option(c, "mode") != 'N', call_option(c, "mode") == 'A', true);
}

Results gesvdj(Context& c) {
  return singular_results(c, call_option(c, "compute_uv") != 0, call_option(c, "full_matrices") != 0, false);
}

}  // namespace

void add_linear_algebra_operators(Registry& registry) {
  registry.add("triangular_solve", triangular_solve);
  registry.add("cholesky",
               [](Context& c) -> Results { return cholesky_of_half(c, c.attributes.integer_at("lower", 0) != 0); });
  registry.add("@LuDecomposition", xla_lu);
  registry.add("@Qr", geqrf);
  registry.add("@ProductOfElementaryHouseholderReflectors", orgqr);
  registry.add("@Eigh", [](Context& c) -> Results {
    return eigensystem_of_half(c, !c.attributes.text_at("backend_config").starts_with('0'));
  });
  constexpr std::pair<std::string_view, Lower> kInBoth[] = {
      {"geqrf", geqrf}, {"getrf", getrf}, {"orgqr", orgqr}, {"potrf", potrf}, {"syevd", syevd}};
  for (const auto& [name, lower] : kInBoth) {
    for (const char* library : {"lapack_s", "lapack_d", "cusolver_"})
      registry.add(format("@{}{}_ffi", library, name), lower);
  }
  for (const char* library : {"lapack_s", "lapack_d"}) {
    registry.add(format("@{}trsm_ffi", library), trsm);
    registry.add(format("@{}gesdd_ffi", library), gesdd);
  }
  registry.add("@cusolver_gesvdj_ffi", gesvdj);
  registry.add("@cu_lu_pivots_to_permutation", permutation_of_pivots);
}

}  // namespace isorun::compiler::import::stablehlo
