#include "compiler/ops/pooling.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

/// Whether windows overlap so much that folding along one dimension after another takes under half the steps.
bool pays_to_separate(const Window& window) {
  if (std::ranges::count_if(window.axes, [](const WindowAxis& axis) { return axis.size != 1; }) < 2) return false;
  double together = 1;
  double apart = 0;
  for (const WindowAxis& axis : window.axes) {
    together *= static_cast<double>(estimate(axis.size));
    apart = apart * static_cast<double>(axis.stride) + static_cast<double>(estimate(axis.size));
  }
  return 2 * apart < together;
}

/// Folds `term` of each element of each window; `term` also learns whether the element is real or padding, read as 0.
/// For padding it gives the identity of `op`.
Tensor fold_windows(Builder& b, ScalarOp op, const Tensor& x, const Window& window,
                    FunctionRef<Expr(const Expr&, const Expr&)> term) {
  const Sliding sliding(b, window, x);
  if (pays_to_separate(window)) {
    const auto refold = [&](const Expr& part, const Expr& inside) {
      return select(inside, part, tensor::identity_of(op, part.type()));
    };
    Tensor folded = x;
    for (size_t d = 0; d < window.axes.size(); ++d) {
      Window line{std::vector<WindowAxis>(window.axes.size()), window.padding, window.round_up};
      line.axes[d] = window.axes[d];
      folded = d == 0 ? fold_windows(b, op, folded, line, term) : fold_windows(b, op, folded, line, refold);
    }
    return folded;
  }
  const Shape shape = joined(sublist(x.shape, 0, 2), sliding.places());
  return b.reduce(op, shape, window.sizes(), [&](const Position& p, const Position& offset) {
    const Position source = sliding.source(sublist(p, 2), offset);
    const Expr inside = sliding.is_inside(source);
    return term(widen(x.at(joined({p[0], p[1]}, source), inside)), inside);
  });
}

Expr or_lowest(const Expr& element, const Expr& inside) {
  return select(inside, element, tensor::identity_of(ScalarOp::Max, element.type()));
}

}  // namespace

Tensor max_pool(Builder& b, const Tensor& x, const Window& window) {
  require_number(x, "the input");
  const auto term = [](const Expr& element, const Expr& inside) { return or_lowest(element, inside); };
  return convert(b, fold_windows(b, ScalarOp::Max, x, window, term), x.type);
}

Tensor max_pool_offsets(Builder& b, const Tensor& x, const Window& window, bool column_major) {
  const Sliding sliding(b, window, x);
  const Tensor peaks = max_pool(b, x, window);
  const Shape sizes = window.sizes();
  const Tensor firsts = b.reduce(ScalarOp::Min, peaks.shape, sizes, [&](const Position& p, const Position& offset) {
    const Position source = sliding.source(sublist(p, 2), offset);
    const Expr inside = sliding.is_inside(source);
    const Expr element = x.at(joined({p[0], p[1]}, source), inside);
    const Expr is_peak = inside & (eq(element, peaks.at(p)) | ne(element, element));
    return cast(DType::I32, select(is_peak, linearize(offset, sizes), product(sizes) - 1));
  });
  return b.map(peaks.shape, [&](const Position& p) {
    Position source = sliding.source(sublist(p, 2), delinearize(cast(DType::Index, firsts.at(p)), sizes));
    Shape extents = sublist(x.shape, 2);
    if (column_major) {
      std::ranges::reverse(source);
      std::ranges::reverse(extents);
    }
    return cast(DType::I64, linearize(joined({p[0], p[1]}, source), joined(sublist(x.shape, 0, 2), extents)));
  });
}

Tensor average_pool(Builder& b, const Tensor& x, const Window& window, bool padding_counts) {
  require_float(x, "the input");
  const Sliding sliding(b, window, x);
  const Tensor sums = fold_windows(b, ScalarOp::Add, x, window, [](const Expr& e, const Expr&) { return e; });
  const auto count = [&](const Position& place) {
    return cast(sums.type, max(sliding.count(place, padding_counts), 1));
  };
  const bool varies = count(make_axes(sliding.places())).contains(ExprKind::Axis);
  const Tensor counts = varies ? b.stored_map(sliding.places(), count) : b.map(sliding.places(), count);
  return b.map(sums.shape, [&](const Position& p) { return cast(x.type, sums.at(p) / counts.at(sublist(p, 2))); });
}

Tensor rounded_average_pool(Builder& b, const Tensor& x, const Window& window) {
  if (!is_integer(x.type) || bit_width(x.type) > 16) user_error("cannot average {}", to_string(x.type));
  const Sliding sliding(b, window, x);
  const auto term = [](const Expr& element, const Expr&) { return cast(DType::I32, element); };
  const Tensor sums = fold_windows(b, ScalarOp::Add, x, window, term);
  return b.map(sums.shape, [&](const Position& p) {
    const Expr count = cast(DType::I32, max(sliding.count(sublist(p, 2), false), 1));
    const Expr sum = sums.at(p);
    return cast(x.type, select(gt(sum, 0), sum + count / 2, sum - count / 2) / count);
  });
}

Tensor lp_pool(Builder& b, const Tensor& x, const Window& window, double p) {
  require_float(x, "the input");
  if (!(p > 0)) user_error("p must be positive, not {}", p);
  const Tensor sums = fold_windows(b, ScalarOp::Add, x, window,
                                   [&](const Expr& e, const Expr&) { return math::pow(abs(e), like(e, p)); });
  return unary(b, sums, [&](const Expr& sum) { return cast(x.type, math::pow(sum, like(sum, 1 / p))); });
}

}  // namespace isorun::compiler::ops
