#include "compiler/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

/// Exporters write "to the end" as the largest integer of 32 or 64 bits, which are taken to mean that, or as 10^9,
/// which is only likely to.
constexpr int64_t kMeansEnd = 1'000'000'000;

/// A slice's bound, counted from the end if negative and then kept from `low` to `extent + low`.
Expr clamp_bound(Builder& b, const Expr& bound, const Expr& extent, int64_t low) {
  const Expr high = extent + low;
  if (const std::optional<int64_t> value = bound.as_int()) {
    const bool past_end =
        *value >= kMaxExtent || *value == INT32_MAX || (*value >= kMeansEnd && likely(b, ge(bound, high)));
    const bool before_start =
        *value < -kMaxExtent || *value == INT32_MIN || (*value <= -kMeansEnd && likely(b, lt(bound, -extent)));
    if (past_end) return high;
    if (before_start) return low;
  }
  // A bound computed from sizes is meant to lie inside, whatever the typical sizes suggest.
  const auto from_start = [&] {
    return b.assume(le(bound, high), !bound.is_constant()) ? bound : choose(b, le(bound, high), bound, high);
  };
  const auto from_end = [&] { return likely(b, ge(bound + extent, low)) ? bound + extent : max(bound + extent, low); };
  if (likely(b, ge(bound, 0))) return from_start();
  if (likely(b, lt(bound, 0))) return from_end();
  return select(lt(bound, 0), max(min(bound, 0) + extent, low), min(bound, high));
}

Expr count_steps(Builder& b, const Expr& distance, const Expr& step) {
  return ceil_div(likely(b, ge(distance, 0)) ? distance : max(distance, 0), step);
}

/// Where a padded dimension takes the element for `offset`, which may lie outside `extent` by up to `reach`.
Expr fold_into(const Builder& b, const Expr& offset, const Expr& extent, const Expr& reach, PadMode mode) {
  if (mode == PadMode::Edge) return clamp(offset, 0, extent - 1);
  if (mode == PadMode::Wrap) return floor_mod(offset, max(extent, 1));
  const int64_t gap = mode == PadMode::Symmetric ? 1 : 0;
  const Expr period = 2 * (extent - 1 + gap);
  const bool mirrors_once = proves(b, lt(reach, extent + gap));
  const Expr ahead = mirrors_once ? max(offset, -offset - gap) : floor_mod(offset, max(period, 1));
  return min(ahead, period - gap - ahead);
}

Tensor pad_with_value(Builder& b, const Tensor& x, const Shape& shape, const Exprs& before, const Exprs& after,
                      const Expr& value) {
  return b.map(shape, [&](const Position& p) {
    Position source;
    Expr inside = boolean(true);
    for (int d = 0; d < x.rank(); ++d) {
      source.push_back(p[d] - before[d]);
      if (!proves(b, le(before[d], 0))) inside = inside & ge(source[d], 0);
      if (!proves(b, le(after[d], 0))) inside = inside & lt(source[d], x.shape[d]);
    }
    const bool is_zero = !value.defined() || value == constant_bits(x.type, 0);
    return is_zero ? x.at(source, inside) : select(inside, x.at(source, inside), value);
  });
}

Tensor pad_from_inside(Builder& b, const Tensor& x, const Shape& shape, const Exprs& before, const Exprs& after,
                       PadMode mode) {
  // Negative counts cut first, and the rest is padded from what remains.
  Exprs kept;
  Exprs reach;
  for (int d = 0; d < x.rank(); ++d) {
    kept.push_back(x.shape[d] + min(before[d], 0) + min(after[d], 0));
    reach.push_back(max(before[d], after[d]));
    if (proves(b, le(reach[d], 0))) continue;
    b.check(gt(kept[d], 0) | eq(product(shape), 0), "cannot pad the empty axis {} from its own elements", {d});
    if (mode == PadMode::Reflect) likely(b, lt(reach[d], kept[d]));
  }
  return b.map(shape, [&](const Position& p) {
    Position source;
    for (int d = 0; d < x.rank(); ++d) {
      const Expr offset = p[d] - max(before[d], 0);
      const bool grows = !proves(b, le(reach[d], 0));
      // The test lets a schedule copy the inside plainly.
      const Expr is_inside = grows ? in_range(offset, max(kept[d], 0)) : boolean(true);
      source.push_back(select(is_inside, offset, fold_into(b, offset, kept[d], reach[d], mode)) - min(before[d], 0));
    }
    return x.at(source);
  });
}

Expr divide_exactly(Builder& b, const Expr& size, const Expr& divisor, std::string_view what) {
  b.check(eq(floor_mod(size, divisor), 0), std::string(what) + ", {}, is not a multiple of {}", {size, divisor});
  return floor_div(size, divisor);
}

void require_blocks(const Tensor& x, int64_t block) {
  require_rank(x, 4, "the input");
  if (block < 1 || block > INT16_MAX) user_error("the block size {} is out of range", block);
}

}  // namespace

Tensor transpose(Builder& b, const Tensor& x, const std::vector<int64_t>& order) {
  std::vector<int64_t> identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::ranges::is_permutation(order, identity)) {
    user_error("[{}] is not an order of the axes of shape {}", join(order, ","), to_string(x.shape));
  }
  if (order == identity) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  return b.map(shape, [&](const Position& p) {
    Position source(p.size());
    for (size_t d = 0; d < p.size(); ++d) source[order[d]] = p[d];
    return x.at(source);
  });
}

Tensor move_axis(Builder& b, const Tensor& x, int from, int to) {
  if (from == to) return x;
  return b.map(inserted(erased(x.shape, from), to, x.shape[from]),
               [&](const Position& p) { return x.at(inserted(erased(p, to), from, p[to])); });
}

Stride python_slice(Builder& b, const Expr& extent, const Expr& start, const Expr& end, const Expr& step) {
  b.check(ne(step, 0), "a slice's step must not be 0");
  const Expr stride = clamp(step, -kMaxExtent, kMaxExtent);
  const auto forward = [&] {
    const Expr first = clamp_bound(b, start, extent, 0);
    return Stride{first, count_steps(b, clamp_bound(b, end, extent, 0) - first, max(stride, 1)), stride};
  };
  const auto backward = [&] {
    const Expr bounded = clamp_bound(b, start, extent, -1);
    const Expr first = bounded == extent - 1 || proves(b, ge(bounded, 0)) ? bounded : min(max(bounded, 0), extent - 1);
    return Stride{first, count_steps(b, first - clamp_bound(b, end, extent, -1), max(-stride, 1)), stride};
  };
  if (const std::optional<bool> ascends = b.decide(gt(step, 0))) return *ascends ? forward() : backward();
  const Stride up = forward();
  const Stride down = backward();
  return {select(gt(step, 0), up.start, down.start), select(gt(step, 0), up.count, down.count), stride};
}

Tensor slice(Builder& b, const Tensor& x, const std::vector<Stride>& strides) {
  Shape shape;
  for (const Stride& stride : strides) shape.push_back(stride.count);
  return b.map(shape, [&](const Position& p) {
    Position source;
    for (size_t d = 0; d < p.size(); ++d) source.push_back(strides[d].start + p[d] * strides[d].step);
    return x.at(source);
  });
}

Tensor slice_axis(Builder& b, const Tensor& x, int axis, const Stride& stride) {
  return b.map(replaced(x.shape, axis, stride.count),
               [&](const Position& p) { return x.at(replaced(p, axis, stride.start + p[axis] * stride.step)); });
}

Tensor take(Builder& b, const Tensor& x, int axis, const Expr& index) {
  return b.map(erased(x.shape, axis), [&](const Position& p) { return x.at(inserted(p, axis, index)); });
}

Tensor reverse(Builder& b, const Tensor& x, int axis) {
  return slice_axis(b, x, axis, {x.shape[axis] - 1, x.shape[axis], -1});
}

Tensor concat(Builder& b, const Tensors& parts, int axis) {
  if (parts.empty()) user_error("there is nothing to join");
  require_same_type(parts);
  Tensors filled;
  for (const Tensor& part : parts) {
    require_rank(part, parts[0].rank(), "each part");
    if (part.shape[axis].as_int() != 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  const std::string shapes = shape_pattern(parts[0].rank());
  const std::string message = isorun::format("cannot join shapes {0} and {0} along axis {1}", shapes, axis);
  for (const Tensor& part : filled) {
    for (int d = 0; d < part.rank(); ++d) {
      if (d != axis) b.check(eq(part.shape[d], filled[0].shape[d]), message, joined(filled[0].shape, part.shape));
    }
  }
  return b.concat(filled, axis);
}

Tensor stack(Builder& b, const Tensors& parts, int axis) {
  Tensors layers;
  for (const Tensor& part : parts) layers.push_back(unsqueeze(b, part, {axis}));
  return concat(b, layers, axis);
}

Tensors split(Builder& b, const Tensor& x, int axis, const Exprs& sizes) {
  const std::string message = "cannot split {} elements into parts of " + shape_pattern(sizes.size());
  const Exprs shown = inserted(sizes, 0, x.shape[axis]);
  Exprs starts{0};
  for (const Expr& size : sizes) starts.push_back(starts.back() + checked_size(b, size, message, shown));
  b.check(eq(starts.back(), x.shape[axis]), message, shown);
  Tensors parts;
  for (size_t k = 0; k < sizes.size(); ++k) parts.push_back(slice_axis(b, x, axis, {starts[k], sizes[k]}));
  return parts;
}

Tensor tile(Builder& b, const Tensor& x, const Exprs& repeats) {
  if (std::ssize(repeats) != x.rank()) user_error("there are {} repeats for {} dimensions", repeats.size(), x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    shape.push_back(x.shape[d] * checked_size(b, repeats[d], "cannot repeat {} times", {repeats[d]}));
  }
  return b.map(shape, [&](Position p) {
    for (int d = 0; d < x.rank(); ++d) {
      if (shape[d] != x.shape[d]) p[d] = floor_mod(p[d], x.shape[d]);
    }
    return x.at(p);
  });
}

Tensor pad(Builder& b, const Tensor& x, const Exprs& before, const Exprs& after, PadMode mode, const Expr& value) {
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    shape.push_back(checked_size(b, x.shape[d] + before[d] + after[d], "cannot pad {} elements by {} and {}",
                                 {x.shape[d], before[d], after[d]}));
  }
  if (mode == PadMode::Constant) return pad_with_value(b, x, shape, before, after, value);
  return pad_from_inside(b, x, shape, before, after, mode);
}

Tensor depth_to_space(Builder& b, const Tensor& x, int64_t block, bool channel_first) {
  require_blocks(x, block);
  const Expr channels = divide_exactly(b, x.shape[1], block * block, "the number of channels");
  return b.map({x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Position& p) {
    const Expr within = floor_mod(p[2], block) * block + floor_mod(p[3], block);
    const Expr channel = channel_first ? p[1] * (block * block) + within : within * channels + p[1];
    return x.at({p[0], channel, floor_div(p[2], block), floor_div(p[3], block)});
  });
}

Tensor space_to_depth(Builder& b, const Tensor& x, int64_t block, bool channel_first) {
  require_blocks(x, block);
  const Expr height = divide_exactly(b, x.shape[2], block, "the height");
  const Expr width = divide_exactly(b, x.shape[3], block, "the width");
  const Tensor blocks = b.map({x.shape[0], block, block, x.shape[1], height, width}, [&](const Position& p) {
    return x.at({p[0], p[3], p[4] * block + p[1], p[5] * block + p[2]});
  });
  return reshape(b, channel_first ? move_axis(b, blocks, 3, 1) : blocks,
                 {x.shape[0], x.shape[1] * (block * block), height, width});
}

}  // namespace isorun::compiler::ops
