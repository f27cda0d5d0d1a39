#include "compiler/ops/movement.h"

#include <algorithm>

#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs transpose(NodeContext& node) {
  const Tensor& x = node.input(0);
  Ints order = node.integers("perm", {});
  for (int64_t& axis : order) axis = ops::normalize_axis(axis, x.rank());
  if (order.empty()) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) order.push_back(axis);
  }
  return ops::transpose(node.builder, x, order);
}

/// Whether two parts may be such that one is empty and only stands in for nothing: beside the axis, they are known to
/// differ, or have no size that is known to agree.
bool may_be_placeholder(const Builder& b, const Tensor& x, const Tensor& y, int axis) {
  if (x.rank() != y.rank() || x.rank() == 1 || ops::proves(b, gt(x.shape[axis], 0) & gt(y.shape[axis], 0)))
    return false;
  bool agrees = false;
  for (int d = 0; d < x.rank(); ++d) {
    const std::optional<bool> is_equal = d == axis ? std::nullopt : b.decide(eq(x.shape[d], y.shape[d]));
    if (is_equal == false) return true;
    agrees |= is_equal.has_value();
  }
  return !agrees;
}

/// As in ONNX Runtime, the other sizes of a part that is empty along the axis do not count.
Tensors with_placeholders_fitted(Builder& b, Tensors parts, int axis) {
  const auto fits = [&](const Tensor& part, const Shape& shape) {
    Expr all = boolean(true);
    for (int d = 0; d < part.rank(); ++d) all = d == axis ? all : all & eq(part.shape[d], shape[d]);
    return all;
  };
  const auto is_plain = [&](const Tensor& part) {
    return !may_be_placeholder(b, parts[0], part, axis) || ops::likely(b, fits(part, parts[0].shape));
  };
  if (std::ranges::all_of(std::span(parts).subspan(1), is_plain)) return parts;
  Shape shape = parts.back().shape;
  for (size_t i = parts.size(); i-- > 0;) {
    ops::require_rank(parts[i], parts[0].rank(), "each part");
    for (size_t d = 0; d < shape.size(); ++d)
      shape[d] = ops::choose(b, gt(parts[i].shape[axis], 0), parts[i].shape[d], shape[d]);
  }
  const std::string message =
      isorun::format("cannot join shapes {0} and {0} along axis {1}", ops::shape_pattern(shape.size()), axis);
  for (Tensor& part : parts) {
    b.check(eq(part.shape[axis], 0) | fits(part, shape), message, ops::joined(shape, part.shape));
    part = b.map(ops::replaced(shape, axis, part.shape[axis]),
                 [&](const Position& p) { return part.at(p, fits(part, shape)); });
  }
  return parts;
}

Outputs concat(NodeContext& node) {
  const int axis = node.axis("axis", 1, node.input(0).rank());
  Tensors parts = node.inputs();
  ops::require_same_type(parts);
  return ops::concat(node.builder, with_placeholders_fitted(node.builder, std::move(parts), axis), axis);
}

Outputs split(NodeContext& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  const auto parts = static_cast<int64_t>(node.output_count());
  if (node.integer("num_outputs", parts) != parts) user_error("num_outputs is not the {} that it has", parts);
  Exprs sizes = node.ints_from(1, "split").value_or(Exprs());
  if (sizes.empty() && parts > 0) {
    // The last parts may be smaller.
    const Expr each = ceil_div(x.shape[axis], parts);
    const bool is_even = ops::likely(node.builder, eq(each * parts, x.shape[axis]));
    for (int64_t k = 0; k < parts; ++k) sizes.push_back(is_even ? each : clamp(x.shape[axis] - each * k, 0, each));
  }
  if (std::ssize(sizes) != parts) user_error("there are {} sizes for {} outputs", sizes.size(), parts);
  return ops::split(node.builder, x, axis, sizes);
}

/// Keeps the extremes of int64 from overflowing where they are chosen among at run time.
Exprs within_reach(Exprs bounds) {
  for (Expr& bound : bounds) {
    if (bound.is_constant()) bound = clamp(bound, -tensor::kMaxHostInt, tensor::kMaxHostInt);
  }
  return bounds;
}

Outputs slice(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const std::optional<Exprs> starts = node.ints_from(1, "starts");
  if (!starts || !(node.has_input(2) || node.has("ends"))) user_error("its starts or ends are missing");
  const int count = static_cast<int>(starts->size());
  const auto setting = [&](size_t input, std::string_view attribute, const Exprs& fallback) {
    if (node.has_input(input)) return node.read_ints(input, count);
    return node.has(attribute) ? to_exprs(node.integers(attribute)) : fallback;
  };
  const Exprs axes = ops::normalize_axes(b, setting(3, "axes", ops::axis_range(0, count)), x.rank());
  const Exprs first = ops::spread(Exprs(x.rank(), 0), axes, within_reach(*starts));
  const Exprs end = ops::spread(x.shape, axes, within_reach(setting(2, "ends", {})));
  const Exprs step = ops::spread(Exprs(x.rank(), 1), axes, within_reach(setting(4, "steps", Exprs(count, 1))));
  std::vector<ops::Stride> strides;
  for (int d = 0; d < x.rank(); ++d) {
    const bool is_whole = ops::is_among(d, axes).is_false();
    strides.push_back(is_whole ? ops::Stride{0, x.shape[d]}
                               : ops::python_slice(b, x.shape[d], first[d], end[d], step[d]));
  }
  return ops::slice(b, x, strides);
}

Outputs tile(NodeContext& node) {
  return ops::tile(node.builder, node.input(0), node.read_ints(1, node.input(0).rank()));
}

Outputs pad(NodeContext& node) {
  using ops::PadMode;
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::Constant},
                                                  {"reflect", PadMode::Reflect},
                                                  {"edge", PadMode::Edge},
                                                  {"wrap", PadMode::Wrap}});
  const Exprs axes =
      node.has_input(3) ? ops::normalize_axes(b, node.read_ints(3), x.rank()) : ops::axis_range(0, x.rank());
  const Exprs pads = node.has_input(1) ? node.read_ints(1, 2 * axes.size())
                                       : to_exprs(node.integers(node.opset() < 2 ? "paddings" : "pads"));
  if (pads.size() != 2 * axes.size()) user_error("there are {} pads for {} axes", pads.size(), axes.size());
  const bool has_value = node.has_input(2) && node.input(2).elements().as_int() != 0;
  const Expr value = has_value ? cast(x.type, node.scalar(2)) : constant(x.type, node.real("value", 0));
  const int count = static_cast<int>(axes.size());
  const Exprs none(x.rank(), 0);
  return ops::pad(b, x, ops::spread(none, axes, ops::sublist(pads, 0, count)),
                  ops::spread(none, axes, ops::sublist(pads, count)), mode, value);
}

Outputs center_crop_pad(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Exprs axes = node.has("axes") ? to_exprs(node.integers("axes")) : ops::axis_range(0, x.rank());
  const Shape shape = ops::spread(x.shape, ops::normalize_axes(b, axes, x.rank()), node.read_ints(1, axes.size()));
  Exprs before;
  Exprs after;
  for (int d = 0; d < x.rank(); ++d) {
    before.push_back((shape[d] - x.shape[d]) / 2);
    after.push_back(shape[d] - x.shape[d] - before.back());
  }
  return ops::pad(b, x, before, after);
}

template <Tensor (*kMove)(Builder&, const Tensor&, int64_t, bool)>
Outputs move_blocks(NodeContext& node) {
  const bool channel_first = node.choice<bool>("mode", {{"DCR", false}, {"CRD", true}});
  return kMove(node.builder, node.input(0), node.integer("blocksize"), channel_first);
}

}  // namespace

void add_movement_operators(Registry& registry) {
  registry.add("Transpose", 1, transpose);
  registry.add("Concat", 1, concat);
  registry.add("Split", 1, split);
  registry.add("Slice", 1, slice);
  registry.add("DynamicSlice", 1, slice);
  registry.add("Tile", 6, tile);
  registry.add("Pad", 1, pad);
  registry.add("CenterCropPad", 18, center_crop_pad);
  registry.add("DepthToSpace", 1, move_blocks<ops::depth_to_space>);
  registry.add("SpaceToDepth", 1, move_blocks<ops::space_to_depth>);
}

}  // namespace isorun::compiler::import::onnx
