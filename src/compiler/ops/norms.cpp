#include "compiler/ops/norms.h"

#include <cmath>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {

Tensor vector_norm(Builder& b, const Tensor& x, double order, const Exprs& axes, bool keep_dimensions) {
  require_float(x, "the input");
  const Reduction over(b, x.shape, axes);
  const ScalarOp op = !std::isinf(order) ? ScalarOp::Add : order > 0 ? ScalarOp::Max : ScalarOp::Min;
  const bool has_root = order != 0 && order != 1 && !std::isinf(order);
  const Tensor folded = over.fold(op, [&](const Position& p) {
    const Expr e = widen(x.at(p));
    if (order == 0) return cast(e.type(), ne(e, 0));
    return order == 2 ? e * e : has_root ? math::pow(abs(e), like(e, order)) : abs(e);
  });
  const Tensor norms = unary(b, folded, [&](const Expr& e) {
    if (op == ScalarOp::Max) return max(e, 0);
    return order == 2 ? sqrt(e) : has_root ? math::pow(e, like(e, 1 / order)) : e;
  });
  return keep_dimensions ? norms : over.drop_axes(norms);
}

Tensor cross_distances(Builder& b, const Tensor& x, const Tensor& y, double order) {
  require_float(x, "each operand");
  require_min_rank(x, 2, "each operand");
  require_min_rank(y, 2, "each operand");
  require_equal(b, x.shape.back(), y.shape.back(), "the lengths of the rows");
  const Tensor differences = binary(b, unsqueeze(b, x, {-2}), unsqueeze(b, y, {-3}),
                                    [](const Expr& first, const Expr& second) { return widen(first) - widen(second); });
  return vector_norm(b, differences, order, {-1}, false);
}

Tensor pair_distances(Builder& b, const Tensor& x, double order) {
  require_rank(x, 2, "the input");
  const Tensor all = cross_distances(b, x, x, order);
  const Expr& rows = x.shape[0];
  return b.scatter(
      zeros(b, all.type, {floor_div(rows * max(rows - 1, 0), 2)}), all.shape, {},
      [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        const Expr earlier = p[0] * rows - floor_div(p[0] * (p[0] + 1), 2);
        return tensor::Write{0, {earlier + p[1] - p[0] - 1}, all.at(p), lt(p[0], p[1])};
      });
}

}  // namespace isorun::compiler::ops
