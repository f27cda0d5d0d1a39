#include "compiler/ops/subscripts.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

bool is_mask(const Tensor& index) { return index.defined() && index.type == DType::Bool; }

void require_mask_fits(Builder& b, const Tensor& mask, const Tensor& x, int first) {
  require_min_rank(x, first + mask.rank(), "the indexed tensor");
  require_shape(b, mask, sublist(x.shape, first, first + mask.rank()), "the mask");
}

class Subscripts {
 public:
  Subscripts(Builder& b, const Tensor& x, const Tensors& given) : b_(b), x_(x) {
    for (const Tensor& index : given) add(index);
    require_min_rank(x, static_cast<int>(indices_.size()), "the indexed tensor");
    indices_.resize(x.rank());
    std::vector<int> picked;
    for (int d = 0; d < x.rank(); ++d) {
      if (!indices_[d].defined()) {
        kept_.push_back(x.shape[d]);
        continue;
      }
      picks_ = broadcast_shapes(b, picks_, indices_[d].shape);
      picked.push_back(d);
    }
    if (!picked.empty() && picked.back() - picked[0] + 1 == std::ssize(picked)) place_ = picked[0];
    for (const int d : picked) {
      b.check(gt(x.shape[d], 0) | eq(product(shape()), 0), "cannot index an empty dimension");
      if (product(picks_).as_int() != 0) check_between(b, indices_[d], -x.shape[d], x.shape[d] - 1, "index");
    }
  }

  /// The shapes of the whole dimensions, of the indices, and of both together.
  const Shape& kept() const { return kept_; }
  const Shape& picks() const { return picks_; }
  Shape shape() const { return merged(kept_, picks_); }

  Exprs merged(const Exprs& kept, const Exprs& picks) const {
    return joined(joined(sublist(kept, 0, place_), picks), sublist(kept, place_));
  }

  /// Where in `x` an element of `shape` lies. `is_valid` learns whether its indices are in range.
  Position locate(const Position& p, Expr& is_valid) const {
    const int end = place_ + static_cast<int>(picks_.size());
    const Position kept = joined(sublist(p, 0, place_), sublist(p, end));
    auto next = kept.begin();
    Position source;
    is_valid = boolean(true);
    for (int d = 0; d < x_.rank(); ++d) {
      if (!indices_[d].defined()) {
        source.push_back(*next++);
        continue;
      }
      const Expr index = broadcast_at(b_, indices_[d], picks_, sublist(p, place_, end));
      source.push_back(safe_index(index, x_.shape[d]));
      is_valid = is_valid & is_between(index, -x_.shape[d], x_.shape[d] - 1);
    }
    return source;
  }

 private:
  void add(const Tensor& index) {
    if (!is_mask(index)) {
      if (index.defined()) require_integer(index, "the indices");
      return indices_.push_back(index);
    }
    require_min_rank(index, 1, "a mask");
    require_mask_fits(b_, index, x_, static_cast<int>(indices_.size()));
    const Tensor places = non_zero(b_, index);
    for (int d = 0; d < index.rank(); ++d) indices_.push_back(take(b_, places, 0, d));
  }

  Builder& b_;
  const Tensor& x_;
  /// One for each dimension of `x_`.
  Tensors indices_;
  Shape kept_;
  Shape picks_;
  int place_ = 0;
};

}  // namespace

Tensor read_subscripts(Builder& b, const Tensor& x, const Tensors& indices) {
  const Subscripts subscripts(b, x, indices);
  Expr is_valid;
  return b.map(subscripts.shape(), [&](const Position& p) { return x.at(subscripts.locate(p, is_valid)); });
}

Tensor write_subscripts(Builder& b, const Tensor& x, const Tensors& indices, const Tensor& values, bool adds) {
  require_same_type({x, values});
  const auto combine = [&](const Expr& old, const Expr& update) {
    return !adds ? update : x.type == DType::Bool ? old | update : old + update;
  };
  // One value under one mask needs no count of the places, which the host would have to wait for.
  const auto mask = std::ranges::find_if(indices, is_mask);
  if (mask != indices.end() && std::ranges::count_if(indices, &Tensor::defined) == 1 &&
      values.elements().as_int() == 1) {
    const int first = static_cast<int>(mask - indices.begin());
    require_mask_fits(b, *mask, x, first);
    return b.map(x.shape, [&](const Position& p) {
      const Expr changed = combine(x.at(p), values.at(Position(values.rank(), 0)));
      return select(mask->at(sublist(p, first, first + mask->rank())), changed, x.at(p));
    });
  }
  const Subscripts subscripts(b, x, indices);
  const Shape shape = subscripts.shape();
  const int extra = std::max(values.rank() - static_cast<int>(shape.size()), 0);
  const Tensor updates = broadcast_to(b, squeeze(b, values, axis_range(0, extra)), shape);
  return b.scatter(x, subscripts.kept(), subscripts.picks(), combine, [&](const Position& kept, const Position& pick) {
    const Position p = subscripts.merged(kept, pick);
    tensor::Write write{.value = updates.at(p)};
    write.position = subscripts.locate(p, write.condition);
    return write;
  });
}

Tensor fill_in_order(Builder& b, const Tensor& x, const Tensor& mask, const Tensor& source) {
  require_same_type({x, source});
  require_type(mask, DType::Bool, "the mask");
  const Shape shape = broadcast_shapes(b, x.shape, mask.shape);
  const Tensor flags = reshape(b, broadcast_to(b, mask, shape), {product(shape)});
  const Tensor list = reshape(b, source, {source.elements()});
  const Tensor counts = running_count(b, flags.shape, [&](const Position& p) { return flags.at(p); });
  check_between(b, counts, 0, list.shape[0], "the number of masked elements");
  return b.map(shape, [&](const Position& p) {
    const Position offset{linearize(p, shape)};
    const Expr next = list.at({safe_index(max(counts.at(offset) - 1, 0), list.shape[0])}, gt(list.shape[0], 0));
    return select(flags.at(offset), next, broadcast_at(b, x, shape, p));
  });
}

}  // namespace isorun::compiler::ops
