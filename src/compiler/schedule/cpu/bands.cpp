#include "compiler/schedule/cpu/bands.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::schedule {
namespace {

int64_t stride_along(const Expr& e, const Expr& axis) {
  const auto affine = split_affine(e, axis);
  return affine ? affine->stride.as_int().value_or(0) : 0;
}

/// A number that `offset` is not below where `predicate` holds. Taking off a multiple of a margin that is known not to
/// be negative can only lower it, and may cancel the axes that make its interval wide.
int64_t lower_bound_of(Expr offset, const Expr& predicate) {
  for (const Expr& test : conjuncts_of(predicate)) {
    if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index) continue;
    const Expr margin = test.operand(1) - test.operand(0);
    const Exprs axes = collect(margin, ExprKind::Axis);
    const int64_t step = axes.empty() ? 0 : stride_along(margin, axes[0]);
    const int64_t times = step == 0 ? 0 : stride_along(offset, axes[0]) / step;
    const Expr lower = offset - margin * std::max<int64_t>(times, 0);
    if (lower.interval().low > offset.interval().low) offset = lower;
  }
  return offset.interval().low;
}

Interval bounds_of(const Expr& offset, const Expr& predicate) {
  return {lower_bound_of(offset, predicate), -lower_bound_of(-offset, predicate)};
}

std::optional<BandLayer> as_layer(Group group, size_t depth) {
  const Exprs axes = axes_of(group);
  Exprs all;
  for_each_axis(group, [&](Expr& axis) { all.push_back(axis); });
  if (axes.size() < depth + 2 || !product(extents_of(std::span(all).subspan(depth))).is_constant()) return std::nullopt;
  BandLayer layer{.images = {axes.begin(), axes.begin() + static_cast<ptrdiff_t>(depth)},
                  .line = axes[depth],
                  .lines = estimate(axes[depth].extent()),
                  .pitch = estimate(product(extents_of(std::span(axes).subspan(depth + 1))))};
  for_each_store(group, [&](Store& store) { layer.store = store; });
  layer.group = std::move(group);
  return layer.lines * layer.pitch > 0 ? std::optional(std::move(layer)) : std::nullopt;
}

bool stores_in_order(const BandLayer& layer) {
  const Exprs& axes = axes_of(layer.group);
  return layer.store.condition.is_true() && layer.store.address == linearize(axes, extents_of(axes));
}

/// Fills in which lines of `source` the layer reads. False if that cannot be told.
bool find_reach(BandLayer& layer, const BandLayer& source) {
  Exprs loads = collect(exprs_of(layer.group), ExprKind::Load);
  std::erase_if(loads, [&](const Expr& load) { return load.id() != source.store.buffer; });
  if (loads.size() != 1 || !stores_in_order(source) || extents_of(layer.images) != extents_of(source.images))
    return false;
  const Expr offset = loads[0].position()[0] - layer.image_start(source);
  const int64_t step = stride_along(offset, layer.line);
  if (step <= 0 || step % source.pitch != 0 || depends_on_any(offset, layer.images)) return false;
  const Interval whole = bounds_of(offset, loads[0].predicate());
  if (whole.low < 0 || whole.high >= source.lines * source.pitch) return false;
  const Interval reach = bounds_of(offset - layer.line * step, loads[0].predicate());
  layer.stride = step / source.pitch;
  layer.first = estimate(floor_div(Expr(reach.low), source.pitch));
  layer.last = estimate(floor_div(Expr(reach.high), source.pitch));
  return layer.first <= layer.last;
}

}  // namespace

Expr BandLayer::image_start(const BandLayer& source) const {
  return linearize(images, extents_of(images)) * source.lines * source.pitch;
}

std::optional<std::vector<BandLayer>> find_layers(const Cascade& cascade, size_t depth) {
  std::vector<BandLayer> layers;
  for (Group& link : links_of(cascade)) {
    std::optional<BandLayer> layer = as_layer(std::move(link), depth);
    if (!layer || (!layers.empty() && !find_reach(*layer, layers.back()))) return std::nullopt;
    layers.push_back(std::move(*layer));
  }
  return layers;
}

std::vector<int64_t> band_heights(const std::vector<BandLayer>& layers, int64_t height) {
  std::vector<int64_t> heights(layers.size(), height);
  for (size_t i = layers.size() - 1; i > 0; --i) {
    const BandLayer& layer = layers[i];
    heights[i - 1] = std::min((heights[i] - 1) * layer.stride + layer.last - layer.first + 1, layers[i - 1].lines);
  }
  return heights;
}

}  // namespace isorun::compiler::schedule
