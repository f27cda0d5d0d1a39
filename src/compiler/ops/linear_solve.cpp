#include "compiler/ops/linear_solve.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::ops {
namespace {

Expr square_size(Builder& b, const Tensor& x) {
  require_float(x, "the matrix");
  require_min_rank(x, 2, "the matrix");
  return require_equal(b, x.shape[x.rank() - 2], x.shape.back(), "the numbers of rows and columns");
}

/// An element of the matrix that `position` lies in.
Expr entry(const Tensor& x, const Position& position, const Expr& row, const Expr& column) {
  return widen(x.at(joined(sublist(position, 0, x.rank() - 2), {row, column})));
}

}  // namespace

Tensor transpose_matrices(Builder& b, const Tensor& x) {
  require_min_rank(x, 2, "a matrix");
  return move_axis(b, x, x.rank() - 1, x.rank() - 2);
}

Tensor solve_triangular(Builder& b, const Tensor& matrix, const Triangle& triangle, const Tensor& right) {
  const Expr size = square_size(b, matrix);
  const int rows = matrix.rank() - 2;
  require_same_type({matrix, right});
  require_rank(right, matrix.rank(), "the right side");
  require_shape(b, right, replaced(matrix.shape, rows + 1, right.shape.back()), "the right side");
  const Tensors solved = repeat(b, size, {widen(b, right)}, [&](const Expr& trip, const Tensors& now) {
    const Expr k = triangle.is_lower ? trip : size - 1 - trip;
    return Tensors{b.map(right.shape, [&](const Position& p) {
      Expr known = entry(now[0], p, k, p.back());
      if (!triangle.has_unit_diagonal) known = known / entry(matrix, p, k, k);
      const Expr is_pending = triangle.is_lower ? gt(p[rows], k) : lt(p[rows], k);
      const Expr old = now[0].at(p);
      return select(eq(p[rows], k), known, select(is_pending, old - entry(matrix, p, p[rows], k) * known, old));
    })};
  });
  return convert(b, solved[0], right.type);
}

Tensor cholesky(Builder& b, const Tensor& x) {
  const Expr size = square_size(b, x);
  const Tensors factor = repeat(b, size, {widen(b, x)}, [&](const Expr& k, const Tensors& now) {
    return Tensors{b.map(x.shape, [&](const Position& p) {
      const Expr& row = p[x.rank() - 2];
      const Expr& column = p.back();
      const auto finished = [&](const Expr& i) { return entry(now[0], p, i, k) / sqrt(entry(now[0], p, k, k)); };
      const Expr old = now[0].at(p);
      const Expr next = select(eq(column, k), finished(row), old - finished(row) * finished(column));
      return select(gt(column, row), like(old, 0), select(lt(column, k), old, next));
    })};
  });
  return convert(b, factor[0], x.type);
}

}  // namespace isorun::compiler::ops
