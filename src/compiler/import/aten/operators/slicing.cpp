#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// `x` with `part` in place of the elements that `stride`, which goes forward, selects.
Tensor with_slice(Builder& b, const Tensor& x, int axis, const ops::Stride& stride, const Tensor& part) {
  const Shape shape = ops::replaced(x.shape, axis, stride.count);
  ops::require_shape(b, part, shape, "what is written");
  if (shape == x.shape) return part;
  return b.map(x.shape, [&](const Position& p) {
    const Expr offset = p[axis] - stride.start;
    const Expr step = floor_div(offset, stride.step);
    const Expr inside = in_range(step, stride.count) & eq(floor_mod(offset, stride.step), 0);
    return select(inside, part.at(ops::replaced(p, axis, step), inside), x.at(p));
  });
}

View slice_view(Builder& b, int axis, const ops::Stride& stride) {
  return {
      [&b, axis, stride](const Tensor& base) { return ops::slice_axis(b, base, axis, stride); },
      [&b, axis, stride](const Tensor& base, const Tensor& part) { return with_slice(b, base, axis, stride, part); }};
}

View index_view(Builder& b, int axis, const Expr& index) {
  return {[&b, axis, index](const Tensor& base) { return ops::take(b, base, axis, index); },
          [&b, axis, index](const Tensor& base, const Tensor& part) {
            return with_slice(b, base, axis, {index, 1}, ops::unsqueeze(b, part, {axis}));
          }};
}

int sliced_axis(Context& c, const Tensor& x) { return ops::normalize_axis(c.integer("dim", 0), x.rank()); }

Expr from_start(Builder& b, const Expr& index, const Expr& extent) {
  return ops::choose(b, lt(index, 0), index + extent, index);
}

View read_slice(Context& c) {
  const Tensor x = c.tensor("self");
  const int axis = sliced_axis(c, x);
  const Expr step = c.size("step", 1);
  c.b.check(gt(step, 0), "a slice's step must be positive, not {}", {step});
  return slice_view(c.b, axis,
                    ops::python_slice(c.b, x.shape[axis], c.size("start", 0), c.size("end", INT64_MAX), step));
}

View read_select(Context& c) {
  const Tensor x = c.tensor("self");
  const int axis = sliced_axis(c, x);
  const Expr index = from_start(c.b, c.size("index"), x.shape[axis]);
  c.b.check(in_range(index, x.shape[axis]), "index {} is out of range for a dimension of size {}",
            {c.size("index"), x.shape[axis]});
  return index_view(c.b, axis, index);
}

View read_diagonal(Context& c) {
  const Tensor x = c.tensor("self");
  const int row = ops::normalize_axis(c.integer("dim1", 0), x.rank());
  const int column = ops::normalize_axis(c.integer("dim2", 1), x.rank());
  if (row == column) user_error("both of its dimensions are {}", row);
  const Expr offset = clamp(c.size("offset", 0), -kMaxExtent, kMaxExtent);
  const Expr first_row = max(-offset, 0);
  const Expr first_column = max(offset, 0);
  const Expr length = max(min(x.shape[row] - first_row, x.shape[column] - first_column), 0);
  const Shape shape = ops::joined(ops::without_axes(x.shape, {row, column}), {length});
  return {[=, &b = c.b](const Tensor& base) {
    return b.map(shape, [&](const Position& p) {
      const Position others = ops::with_axes(ops::erased(p, std::ssize(p) - 1), {row, column}, 0);
      return base.at(ops::spread(others, {row, column}, {first_row + p.back(), first_column + p.back()}));
    });
  }};
}

Lower viewing(View (*read)(Context&)) {
  return [=](Context& c) { return c.view("self", read(c)); };
}

/// A copy of the input with `src` written through the view.
Lower scattering(View (*read)(Context&)) {
  return [=](Context& c) {
    const Value copy = c.tensor("self");
    MutableTensor part(c.b, copy.tensor, read(c));
    part.write(c.b, c.operand("src"));
    return copy.tensor->read(c.b);
  };
}

Results narrow(Context& c) {
  const Tensor x = c.tensor("self");
  const int axis = sliced_axis(c, x);
  const ops::Stride stride{from_start(c.b, c.size("start"), x.shape[axis]), c.size("length")};
  c.b.check(ge(stride.start, 0) & ge(stride.count, 0) & le(stride.start + stride.count, x.shape[axis]),
            "cannot take {} elements from {} on, of {}", {stride.count, stride.start, x.shape[axis]});
  return c.view("self", slice_view(c.b, axis, stride));
}

Values split_views(Context& c, int axis, const Exprs& sizes) {
  Values parts;
  Expr start = 0;
  // This checks the sizes, and leaves nothing behind.
  ops::split(c.b, c.tensor("self"), axis, sizes);
  for (const Expr& size : sizes) {
    parts.push_back(c.view("self", slice_view(c.b, axis, {start, size})));
    start = start + size;
  }
  return parts;
}

/// As many parts as the graph has: all but the last of `size`.
Values split_evenly(Context& c, int axis, const Expr& size) {
  if (c.node.outputs.empty()) user_error("it has no results");
  Exprs sizes(c.node.outputs.size(), size);
  sizes.back() = c.tensor("self").shape[axis] - size * (sizes.size() - 1);
  c.b.check(le(sizes.back(), size), "the model was exported for {} parts of at most {} elements", {sizes.size(), size});
  return split_views(c, axis, sizes);
}

Results chunk(Context& c) {
  const Tensor x = c.tensor("self");
  const int axis = sliced_axis(c, x);
  return split_evenly(c, axis, ceil_div(x.shape[axis], clamp(c.size("chunks"), 1, kMaxExtent)));
}

Results unbind(Context& c) {
  const Tensor x = c.tensor("self");
  const int axis = sliced_axis(c, x);
  ops::require_equal(c.b, x.shape[axis], c.node.outputs.size(), "the size and the number of results");
  Values parts;
  for (size_t k = 0; k < c.node.outputs.size(); ++k) parts.push_back(c.view("self", index_view(c.b, axis, k)));
  return parts;
}

Results sliding_windows(Context& c) {
  const Tensor x = c.at_least_list("self");
  const int axis = c.axis("dimension", x);
  const Expr size = c.size("size");
  const Expr step = c.size("step");
  c.b.check(gt(step, 0) & ge(size, 0) & le(size, x.shape[axis]),
            "cannot take windows of {} in steps of {} from {} elements", {size, step, x.shape[axis]});
  const Shape places = ops::replaced(x.shape, axis, floor_div(x.shape[axis] - size, step) + 1);
  return c.view("self", {[=, &b = c.b](const Tensor& base) {
                  return b.map(ops::joined(base.rank() == 0 ? Shape() : places, {size}), [&](const Position& p) {
                    if (base.rank() == 0) return base.at({});
                    return base.at(ops::replaced(ops::erased(p, base.rank()), axis, p[axis] * step + p.back()));
                  });
                }});
}

}  // namespace

void add_slicing_operators(Registry& registry) {
  registry.add("slice.Tensor", viewing(read_slice));
  registry.add("select.int", viewing(read_select));
  registry.add("diagonal", viewing(read_diagonal));
  registry.add("slice_scatter", scattering(read_slice));
  registry.add("select_scatter", scattering(read_select));
  registry.add("diagonal_scatter", scattering(read_diagonal));
  registry.add("narrow", narrow);
  registry.add("split.Tensor unsafe_split.Tensor",
               [](Context& c) { return split_evenly(c, sliced_axis(c, c.tensor("self")), c.size("split_size")); });
  registry.add("split.sizes",
               [](Context& c) { return split_views(c, sliced_axis(c, c.tensor("self")), c.sizes("split_size")); });
  registry.add("split_with_sizes",
               [](Context& c) { return split_views(c, sliced_axis(c, c.tensor("self")), c.sizes("split_sizes")); });
  registry.add("chunk unsafe_chunk", chunk);
  registry.add("unbind.int", unbind);
  registry.add("unfold", sliding_windows);
}

}  // namespace isorun::compiler::import::aten
