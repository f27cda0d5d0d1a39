// Operators that join, pad and reorder by position.
#include "compiler/ops/movement.h"

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

/// Input `i` in the output's quantisation.
Tensor part_to_join(const NodeContext& node, size_t i) {
  if (!node.is_quantized(i) || !node.output_info().is_quantized()) return node.input(i);
  const Affine in = node.input_affine(i);
  const Affine out = node.output_affine();
  if (in == out) return node.input(i);
  const float scale = in.scale * (1 / out.scale);
  return ops::unary(node.builder, node.input(i), [&](const Expr& x) {
    const Expr offset = constant(DType::F32, static_cast<float>(-in.zero_point) * scale);
    return stored_of(round_away(cast(DType::F32, x) * constant(DType::F32, scale) + offset), out);
  });
}

Outputs concatenate(NodeContext& node) {
  if (node.settings.activation != Activation::None) user_error("a fused activation is not supported");
  Tensors parts;
  for (size_t i = 0; i < node.input_count(); ++i) parts.push_back(part_to_join(node, i));
  if (node.input(0).rank() == 0) return ops::stack(node.builder, parts, 0);
  return ops::concat(node.builder, parts, ops::normalize_axis(node.settings.axis, parts[0].rank()));
}

Outputs pack(NodeContext& node) {
  return ops::stack(node.builder, node.inputs(), ops::normalize_axis(node.settings.axis, node.input(0).rank() + 1));
}

Outputs transpose(NodeContext& node) {
  Ints order = node.fixed_ints(1);
  for (int64_t& axis : order) axis = ops::normalize_axis(axis, node.input(0).rank());
  return ops::transpose(node.builder, node.input(0), order);
}

Outputs reverse(NodeContext& node) {
  Tensor x = node.input(0);
  for (const int64_t axis : node.fixed_ints(1)) x = ops::reverse(node.builder, x, ops::normalize_axis(axis, x.rank()));
  return x;
}

Outputs tile(NodeContext& node) {
  return ops::tile(node.builder, node.input(0), node.read_ints(1, node.input(0).rank()));
}

/// What is added before and after each dimension, or cut.
struct Margins {
  Exprs before;
  Exprs after;
};

/// Input `i` holds a pair for each of `count` dimensions from `first` on.
Margins read_margins(const NodeContext& node, size_t i, size_t first, size_t count) {
  Margins margins{Exprs(node.input(0).rank(), 0), Exprs(node.input(0).rank(), 0)};
  const Exprs pairs = ops::checked_shape(node.builder, node.read_ints(i, 2 * count));
  for (size_t d = 0; d < count; ++d) {
    margins.before[first + d] = pairs[2 * d];
    margins.after[first + d] = pairs[2 * d + 1];
  }
  return margins;
}

/// The stored element that stands for 0.
Expr zero_of(const NodeContext& node) {
  return node.is_quantized() ? int_constant(node.input(0).type, node.input_affine().zero_point) : Expr();
}

Tensor pad(const NodeContext& node, ops::PadMode mode) {
  const Margins margins = read_margins(node, 1, 0, node.input(0).rank());
  ops::require_same_type({node.input(0), node.optional_input(2)});
  return ops::pad(node.builder, node.input(0), margins.before, margins.after, mode,
                  node.has_input(2) ? node.scalar(2) : zero_of(node));
}

Outputs pad_with_value(NodeContext& node) { return pad(node, ops::PadMode::Constant); }

Outputs mirror_pad(NodeContext& node) {
  return pad(node, node.settings.is_symmetric ? ops::PadMode::Symmetric : ops::PadMode::Reflect);
}

template <bool kToSpace>
Outputs move_blocks(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_rank(node.input(0), 4, "the input");
  const Tensor x = ops::move_axis(b, node.input(0), 3, 1);
  const int32_t block = node.settings.count;
  return ops::move_axis(b, kToSpace ? ops::depth_to_space(b, x, block, false) : ops::space_to_depth(b, x, block), 1, 3);
}

/// The size of a block along each dimension after the first.
Shape read_blocks(const NodeContext& node) {
  const Ints blocks = node.fixed_ints(1);
  ops::require_min_rank(node.input(0), static_cast<int>(blocks.size()) + 1, "the input");
  for (const int64_t block : blocks) {
    if (block < 1 || block > INT16_MAX) user_error("the block size {} is out of range", block);
  }
  return to_exprs(blocks);
}

Outputs space_to_batch(NodeContext& node) {
  Builder& b = node.builder;
  const Shape blocks = read_blocks(node);
  const int count = static_cast<int>(blocks.size());
  const Margins margins = read_margins(node, 2, 1, count);
  const Tensor x = ops::pad(b, node.input(0), margins.before, margins.after, ops::PadMode::Constant, zero_of(node));
  Shape shape = x.shape;
  for (int d = 0; d < count; ++d) {
    b.check(eq(floor_mod(shape[d + 1], blocks[d]), 0), "{} is not a multiple of {}", {shape[d + 1], blocks[d]});
    shape[d + 1] = floor_div(shape[d + 1], blocks[d]);
  }
  const Tensor phases = b.map(ops::joined(blocks, shape), [&](const Position& p) {
    Position source = ops::sublist(p, count);
    for (int d = 0; d < count; ++d) source[d + 1] = source[d + 1] * blocks[d] + p[d];
    return x.at(source);
  });
  return ops::reshape(b, phases, ops::replaced(shape, 0, shape[0] * product(blocks)));
}

Outputs batch_to_space(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Shape blocks = read_blocks(node);
  const Margins cuts = read_margins(node, 2, 1, blocks.size());
  const Expr per_block = product(blocks);
  b.check(eq(floor_mod(x.shape[0], per_block), 0), "a batch of {} is not a multiple of {}", {x.shape[0], per_block});
  Shape shape = ops::replaced(x.shape, 0, floor_div(x.shape[0], per_block));
  const Tensor phases = ops::reshape(b, x, ops::joined(blocks, shape));
  for (size_t d = 1; d <= blocks.size(); ++d) shape[d] = shape[d] * blocks[d - 1] - cuts.before[d] - cuts.after[d];
  return b.map(ops::checked_shape(b, shape), [&](Position p) {
    Position phase;
    for (size_t d = 1; d <= blocks.size(); ++d) {
      phase.push_back(floor_mod(p[d] + cuts.before[d], blocks[d - 1]));
      p[d] = floor_div(p[d] + cuts.before[d], blocks[d - 1]);
    }
    return phases.at(ops::joined(phase, p));
  });
}

/// Spreads the elements apart, with input 2 between them.
Outputs dilate(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(2)});
  Exprs steps = node.read_ints(1, x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    b.check(gt(steps[d], 0), "a dilation of {} is out of range", {steps[d]});
    steps[d] = max(steps[d], 1);
    shape.push_back(max((x.shape[d] - 1) * steps[d] + 1, 0));
  }
  return b.map(ops::checked_shape(b, shape), [&](Position p) {
    Expr is_element = boolean(true);
    for (int d = 0; d < x.rank(); ++d) {
      is_element = is_element & eq(floor_mod(p[d], steps[d]), 0);
      p[d] = floor_div(p[d], steps[d]);
    }
    return select(is_element, x.at(p), node.scalar(2));
  });
}

}  // namespace

void add_movement_operators(Registry& registry) {
  using enum Treatment;
  registry.add("CONCATENATION", Opaque, concatenate);
  registry.add("PACK", Opaque, pack);
  registry.add("TRANSPOSE", Opaque, transpose);
  registry.add("REVERSE_V2", Opaque, reverse);
  registry.add("TILE", Opaque, tile);
  registry.add("PAD", Opaque, pad_with_value);
  registry.add("PADV2", Opaque, pad_with_value);
  registry.add("MIRROR_PAD", Opaque, mirror_pad);
  registry.add("DEPTH_TO_SPACE", Opaque, move_blocks<true>);
  registry.add("SPACE_TO_DEPTH", Opaque, move_blocks<false>);
  registry.add("SPACE_TO_BATCH_ND", Opaque, space_to_batch);
  registry.add("BATCH_TO_SPACE_ND", Opaque, batch_to_space);
  registry.add("DILATE", Opaque, dilate);
}

}  // namespace isorun::compiler::import::litert
