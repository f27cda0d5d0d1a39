#include "compiler/ops/unpooling.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {

Tensor overlap_add(Builder& b, const Shape& shape, const std::vector<WindowAxis>& axes, const Shape& blocks,
                   FunctionRef<Expr(const Position&, const Position&, const Position&, const Expr&)> element) {
  const std::vector<Phases> phases(axes.begin(), axes.end());
  Shape taps;
  for (const Phases& along : phases) taps.push_back(along.taps);
  return b.reduce(ScalarOp::Add, shape, taps, [&](const Position& p, const Position& tap) {
    Position offset;
    Position block;
    Expr exists = boolean(true);
    for (size_t d = 0; d < axes.size(); ++d) {
      const Expr place = p[d + 2] + axes[d].before;
      offset.push_back(phases[d].phase_at(place) + tap[d] * phases[d].count);
      block.push_back(phases[d].step_at(place) - tap[d] * phases[d].shift);
      exists = exists & phases[d].reaches(place) & lt(offset[d], axes[d].size) & in_range(block[d], blocks[d]);
    }
    return element(p, offset, block, exists);
  });
}

Tensor fold_windows(Builder& b, const Tensor& columns, const Shape& spatial, const Window& window) {
  require_number(columns, "the input");
  require_rank(columns, 3, "the input");
  const Shape sizes = window.sizes();
  for (const Expr& size : sizes) b.check(gt(size, 0), "a block size of {} is out of range", {size});
  const Expr elements = product(sizes);
  b.check(eq(floor_mod(columns.shape[1], elements), 0), "{} rows do not divide into blocks of {}",
          {columns.shape[1], elements});
  const Shape shape = joined({columns.shape[0], floor_div(columns.shape[1], elements)}, spatial);
  const Sliding sliding(b, window, {.shape = shape});
  require_equal(b, columns.shape[2], product(sliding.places()), "the numbers of columns and blocks");

  const auto element = [&](const Position& p, const Position& offset, const Position& block, const Expr& exists) {
    return widen(
        columns.at({p[0], p[1] * elements + linearize(offset, sizes), linearize(block, sliding.places())}, exists));
  };
  const Tensor sums = overlap_add(b, shape, sliding.axes(), sliding.places(), element);
  return convert(b, sums, columns.type);
}

Shape unpooled_shape(const Tensor& x, const Window& window) {
  validate(window, x);
  Shape shape = sublist(x.shape, 0, 2);
  for (const WindowAxis& axis : window.axes) {
    shape.push_back((x.shape[shape.size()] - 1) * axis.stride + axis.span() - axis.before - axis.after);
  }
  return shape;
}

Tensor max_unpool(Builder& b, const Tensor& x, const Tensor& offsets, const Shape& shape) {
  require_shape(b, offsets, x.shape, "the indices");
  const Tensor blank = zeros(b, x.type, {product(checked_shape(b, shape))});
  const Shape list{x.elements()};
  return reshape(
      b,
      scatter_elements(b, blank, reshape(b, offsets, list), reshape(b, x, list), 0, Update::Replace, Bounds::FromStart),
      shape);
}

}  // namespace isorun::compiler::ops
