#include "compiler/ops/adaptive_pooling.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

class AdaptiveWindows {
 public:
  AdaptiveWindows(Builder& b, const Tensor& x, const Shape& sizes)
      : b_(b), x_(x), first_(x.rank() - static_cast<int>(sizes.size())) {
    require_min_rank(x, static_cast<int>(sizes.size()), "the input");
    shape_ = joined(sublist(x.shape, 0, first_), checked_shape(b, sizes));
    for (int d = first_; d < x.rank(); ++d) {
      b.check(gt(x.shape[d], 0), "cannot pool the empty axis {}", {d});
      const Expr count = max(shape_[d], 1);
      const bool divides = proves(b, eq(floor_mod(x.shape[d], count), 0));
      is_even_.push_back(divides);
      longest_.push_back(divides ? floor_div(x.shape[d], count) : ceil_div(x.shape[d], count) + 1);
    }
  }

  /// Folds `term` of each element and its position among the pooled dimensions.
  Tensor fold(ScalarOp op, FunctionRef<Expr(const Expr&, const Position& result, const Position& place)> term) const {
    return b_.reduce(op, shape_, longest_, [&](const Position& p, const Position& offset) {
      Position place;
      Expr inside = boolean(true);
      for (size_t k = 0; k < offset.size(); ++k) {
        place.push_back(start(p, k) + offset[k]);
        if (!is_even_[k]) inside = inside & lt(offset[k], length(p, k));
      }
      const Expr value = term(widen(x_.at(joined(sublist(p, 0, first_), place), inside)), p, place);
      return select(inside, value, tensor::identity_of(op, value.type()));
    });
  }

  Expr count(const Position& p) const {
    Expr count = 1;
    for (size_t k = 0; k < longest_.size(); ++k) count = count * length(p, k);
    return count;
  }

  Shape pooled_shape() const { return sublist(x_.shape, first_); }

 private:
  Expr start(const Position& p, size_t k) const {
    const size_t d = first_ + k;
    return is_even_[k] ? p[d] * longest_[k] : floor_div(p[d] * x_.shape[d], max(shape_[d], 1));
  }

  Expr length(const Position& p, size_t k) const {
    const size_t d = first_ + k;
    return is_even_[k] ? longest_[k] : ceil_div((p[d] + 1) * x_.shape[d], max(shape_[d], 1)) - start(p, k);
  }

  Builder& b_;
  const Tensor& x_;
  int first_;
  Shape shape_;
  /// For each pooled dimension: whether its windows tile it, and a bound on their length.
  std::vector<bool> is_even_;
  Shape longest_;
};

}  // namespace

Tensor adaptive_average_pool(Builder& b, const Tensor& x, const Shape& sizes) {
  require_float(x, "the input");
  const AdaptiveWindows windows(b, x, sizes);
  const Tensor sums = windows.fold(ScalarOp::Add, [](const Expr& e, const Position&, const Position&) { return e; });
  return b.map(sums.shape,
               [&](const Position& p) { return cast(x.type, sums.at(p) / cast(sums.type, windows.count(p))); });
}

Tensors adaptive_max_pool(Builder& b, const Tensor& x, const Shape& sizes) {
  require_number(x, "the input");
  const AdaptiveWindows windows(b, x, sizes);
  const Tensor peaks = windows.fold(ScalarOp::Max, [](const Expr& e, const Position&, const Position&) { return e; });
  const Tensor offsets = windows.fold(ScalarOp::Min, [&](const Expr& e, const Position& p, const Position& place) {
    const Expr offset = cast(DType::I64, linearize(place, windows.pooled_shape()));
    return select(eq(e, peaks.at(p)) | ne(e, e), offset, tensor::identity_of(ScalarOp::Min, DType::I64));
  });
  return {convert(b, peaks, x.type), offsets};
}

}  // namespace isorun::compiler::ops
