#include "compiler/ops/determinant.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

/// Clears column `k` below the diagonal of `matrices`, [count, size, size], and multiplies `products` by the pivots.
Tensors eliminate(Builder& b, const Tensor& matrices, const Tensor& products, const Expr& k) {
  const Tensor magnitudes = b.map(sublist(matrices.shape, 0, 2), [&](const Position& p) {
    const Expr entry = matrices.at({p[0], p[1], k});
    return select(lt(p[1], k), like(entry, -1), abs(entry));
  });
  const Tensor chosen = arg_extreme(b, magnitudes, 1, true, false);
  const auto pivot_row = [&](const Position& p) { return place_at(chosen, {p[0]}); };
  const auto pivot = [&](const Position& p) { return matrices.at({p[0], pivot_row(p), k}); };
  // Rows up to k are never read again, so row k only has to move to where the pivot's was.
  const Tensor reduced = b.map(matrices.shape, [&](const Position& p) {
    const Expr row = select(eq(p[1], pivot_row(p)), k, p[1]);
    const Expr factor = select(eq(pivot(p), 0), pivot(p), matrices.at({p[0], row, k}) / pivot(p));
    return matrices.at({p[0], row, p[2]}) - factor * matrices.at({p[0], pivot_row(p), p[2]});
  });
  return {reduced, b.map(products.shape, [&](const Position& p) {
            return products.at(p) * select(eq(pivot_row(p), k), pivot(p), -pivot(p));
          })};
}

}  // namespace

Tensor determinant(Builder& b, const Tensor& x) {
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  const Shape batch = sublist(x.shape, 0, x.rank() - 2);
  const Expr size = require_equal(b, x.shape[x.rank() - 2], x.shape.back(), "the numbers of rows and columns");
  const Tensor matrices = widen(b, reshape(b, x, {product(batch), size, size}));
  const Tensors last = repeat(b, size, {matrices, fill(b, {product(batch)}, constant(matrices.type, 1))},
                              [&](const Expr& k, const Tensors& now) { return eliminate(b, now[0], now[1], k); });
  return convert(b, reshape(b, last[1], batch), x.type);
}

}  // namespace isorun::compiler::ops
