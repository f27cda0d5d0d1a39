#include <algorithm>

#include "compiler/import/aten/registry.h"
#include "compiler/import/common/errors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/generation.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// The real operator moves complex elements too, but cannot make them.
void require_no_mixture(Context& c, std::string_view name) {
  for (const Value& value : c.values(name)) {
    const bool is_complex = value.tensor && value.tensor->layout != nullptr && value.tensor->layout->is_complex;
    if (is_complex != c.declared().is_complex) user_error("it cannot mix real and complex tensors");
  }
}

Tensors operands_to_join(Context& c) {
  require_no_mixture(c, "tensors");
  Tensors parts = c.tensors("tensors");
  for (Tensor& part : parts) part = convert_tensor(c.b, part, c.type());
  return parts;
}

Results concatenate(Context& c) {
  Tensors parts = operands_to_join(c);
  const int64_t axis = c.integer("dim", 0);
  // An empty list may be joined to a tensor of any rank.
  std::erase_if(parts, [](const Tensor& part) { return part.shape == Shape{0}; });
  if (parts.empty()) return ops::zeros(c.b, c.type(), {0});
  return ops::concat(c.b, parts, ops::normalize_axis(axis, parts[0].rank()));
}

Results stack_all(Context& c) {
  const Tensors parts = operands_to_join(c);
  return ops::stack(c.b, parts, ops::normalize_axis(c.integer("dim", 0), parts[0].rank() + 1));
}

Results copy_from(Context& c) {
  require_no_mixture(c, "src");
  const Tensor source = c.operand("src");
  const Shape shape = c.tensor("self").shape;
  const int extra = std::max(source.rank() - static_cast<int>(shape.size()), 0);
  return ops::broadcast_to(c.b, ops::squeeze(c.b, source, ops::axis_range(0, extra)), shape);
}

/// The shorter of the shape and the counts gains leading ones.
Results tile_by(Context& c, Exprs counts) {
  const Tensor x = c.tensor("self");
  if (std::ssize(counts) < x.rank()) counts.insert(counts.begin(), x.rank() - counts.size(), 1);
  return ops::tile(c.b, ops::unsqueeze(c.b, x, ops::axis_range(0, std::ssize(counts) - x.rank())), counts);
}

Results repeat_each(Context& c) {
  c.ignore("output_size");
  const Tensor given = c.at_least_list("self");
  const Tensor x = c.has("dim") ? given : ops::reshape(c.b, given, {given.elements()});
  const int axis = c.axis("dim", x, 0);
  const Expr count = ops::checked_size(c.b, c.size("repeats"), "cannot repeat {} times", {c.size("repeats")});
  return c.b.map(ops::replaced(x.shape, axis, x.shape[axis] * count),
                 [&](const Position& p) { return x.at(ops::replaced(p, axis, floor_div(p[axis], max(count, 1)))); });
}

Results flip_axes(Context& c) {
  Tensor x = c.at_least_list("self");
  for (const int64_t axis : c.integers("dims")) x = ops::reverse(c.b, x, Context::axis_in(axis, x));
  return x;
}

Results roll_axes(Context& c) {
  const Tensor given = c.tensor("self");
  const Exprs shifts = c.sizes("shifts");
  Ints axes = c.has("dims") ? c.integers("dims") : Ints();
  const Tensor x = axes.empty() || given.rank() == 0 ? ops::reshape(c.b, given, {given.elements()}) : given;
  if (axes.empty()) axes = {0};
  if (shifts.size() != axes.size()) user_error("it has {} shifts for {} axes", shifts.size(), axes.size());
  const Tensor rolled = c.b.map(x.shape, [&](Position p) {
    for (size_t k = 0; k < axes.size(); ++k) {
      const int d = Context::axis_in(axes[k], x);
      const Expr extent = max(x.shape[d], 1);
      p[d] = floor_mod(p[d] + floor_mod(-shifts[k], extent), extent);
    }
    return x.at(p);
  });
  return ops::reshape(c.b, rolled, given.shape);
}

/// The counts come in pairs, from the last dimension.
Results pad_by(Context& c, const Exprs& counts, ops::PadMode mode) {
  const Tensor x = c.operand("self");
  if (counts.size() % 2 != 0 || std::ssize(counts) > 2 * x.rank())
    user_error("{} counts do not pad {} dimensions", counts.size(), x.rank());
  Exprs before(x.rank(), 0);
  Exprs after(x.rank(), 0);
  for (size_t k = 0; k < counts.size(); ++k) (k % 2 == 0 ? before : after)[x.rank() - 1 - k / 2] = counts[k];
  const Expr value = c.scalar("value", x.type, 0);
  if (mode == ops::PadMode::Constant || mode == ops::PadMode::Wrap) return ops::pad(c.b, x, before, after, mode, value);
  // PyTorch mirrors or repeats first, and only then cuts.
  const auto bounded = [](Exprs list, Expr (*bound)(const Expr&, const Expr&)) {
    for (Expr& count : list) count = bound(count, 0);
    return list;
  };
  const Tensor grown = ops::pad(c.b, x, bounded(before, max), bounded(after, max), mode);
  return ops::pad(c.b, grown, bounded(before, min), bounded(after, min));
}

Results pad_in_mode(Context& c) {
  using enum ops::PadMode;
  const std::string_view mode = c.text("mode", "constant");
  if (!has_word("constant reflect replicate circular", mode)) user_error("there is no mode \"{}\"", mode);
  return pad_by(c, c.sizes("pad"),
                mode == "reflect"     ? Reflect
                : mode == "replicate" ? Edge
                : mode == "circular"  ? Wrap
                                      : Constant);
}

Results shuffle_pixels(Context& c, bool enlarges) {
  const Tensor x = c.tensor("self");
  ops::require_min_rank(x, 3, "the input");
  const int64_t block = c.integer(enlarges ? "upscale_factor" : "downscale_factor");
  const Shape outer = ops::sublist(x.shape, 0, x.rank() - 3);
  const Tensor images = ops::reshape(c.b, x, ops::inserted(ops::sublist(x.shape, x.rank() - 3), 0, product(outer)));
  Tensor moved = enlarges ? ops::depth_to_space(c.b, images, block, true) : ops::space_to_depth(c.b, images, block);
  if (!enlarges) {
    const Expr& channels = images.shape[1];
    moved = c.b.map(moved.shape, [&](const Position& p) {
      return moved.at(ops::replaced(p, 1, floor_mod(p[1], block * block) * channels + floor_div(p[1], block * block)));
    });
  }
  return ops::reshape(c.b, moved, ops::joined(outer, ops::sublist(moved.shape, 1)));
}

Results differences(Context& c) {
  const int axis = ops::normalize_axis(c.integer("dim", -1), c.tensor("self").rank());
  Tensors parts{c.optional_operand("prepend"), c.operand("self"), c.optional_operand("append")};
  const int64_t order = c.integer("n", 1);
  if (order == 0) return parts[1];
  constexpr int64_t kHighestOrder = 1000;
  if (order < 0 || order > kHighestOrder) user_error("the order must be from 0 to {}, not {}", kHighestOrder, order);
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  ops::require_rank(parts[0], c.tensor("self").rank(), "each part");
  Tensor x = ops::concat(c.b, parts, axis);
  for (int64_t k = 0; k < order; ++k) {
    const Expr& extent = x.shape[axis];
    x = c.b.map(ops::replaced(x.shape, axis, ops::choose(c.b, gt(extent, 0), extent - 1, 0)), [&](const Position& p) {
      const Expr next = x.at(ops::replaced(p, axis, p[axis] + 1));
      return x.type == DType::Bool ? next ^ x.at(p) : next - x.at(p);
    });
  }
  return x;
}

}  // namespace

void add_movement_operators(Registry& registry) {
  registry.add("clone _to_copy lift_fresh_copy", [](Context& c) { return c.operand("self"); });
  registry.add("copy", copy_from);
  registry.add("cat concat concatenate", concatenate);
  registry.add("stack", stack_all);
  registry.add("repeat", [](Context& c) { return tile_by(c, c.sizes("repeats")); });
  registry.add("tile", [](Context& c) { return tile_by(c, c.sizes("dims")); });
  registry.add("repeat_interleave.self_int", repeat_each);
  registry.add("flip", flip_axes);
  registry.add("roll", roll_axes);
  registry.add("pad constant_pad_nd", pad_in_mode);
  registry.add("reflection_pad1d reflection_pad2d reflection_pad3d",
               [](Context& c) { return pad_by(c, c.sizes("padding"), ops::PadMode::Reflect); });
  registry.add("replication_pad1d replication_pad2d replication_pad3d",
               [](Context& c) { return pad_by(c, c.sizes("padding"), ops::PadMode::Edge); });
  registry.add("pixel_shuffle", [](Context& c) { return shuffle_pixels(c, true); });
  registry.add("pixel_unshuffle", [](Context& c) { return shuffle_pixels(c, false); });
  registry.add("triu", [](Context& c) { return ops::triangle(c.b, c.tensor("self"), c.size("diagonal", 0), true); });
  registry.add("tril", [](Context& c) { return ops::triangle(c.b, c.tensor("self"), c.size("diagonal", 0), false); });
  registry.add("diff", differences);
}

}  // namespace isorun::compiler::import::aten
