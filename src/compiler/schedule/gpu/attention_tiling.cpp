#include "compiler/schedule/gpu/attention_tiling.h"

#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/attention.h"

namespace isorun::compiler::schedule {
namespace {

int padded(const Expr& side) { return static_cast<int>(*round_up(side.extent(), kAttentionBlock).as_int()); }

int64_t shared_bytes(const AttentionLayouts& layouts) {
  return int64_t{4} * layouts.board +
         std::max(layouts.element_bytes * layouts.tile_elements, 4 * layouts.sums.elements()) + 256;
}

int64_t registers(const AttentionLayouts& layouts, const AttentionTiling& tiling) {
  return 48 + (layouts.value_size / 2 + tiling.keys * 3 / 4) * layouts.element_bytes / 2;
}

struct Sizes {
  int64_t batch;
  int64_t queries;
  int64_t keys;
};

/// The cycles of the busiest compute unit, from what it must issue and fetch and from one group's own chain of steps.
double cycles(const Attention& attention, const AttentionTiling& tiling, const Sizes& sizes, const Target& target) {
  const AttentionLayouts layouts = attention_layouts(attention, tiling);
  const int64_t load = divide_up(sizes.batch * divide_up(sizes.queries, tiling.queries()), target.compute_units);
  const int64_t resident = std::max<int64_t>(
      std::min(target.shared_bytes / shared_bytes(layouts), 65536 / (registers(layouts, tiling) * tiling.threads())),
      1);
  const auto steps = static_cast<double>(divide_up(sizes.keys, tiling.step_keys()));
  const double subgroups = tiling.threads() / 32.0;
  const double depth = layouts.key_size + layouts.value_size;

  const double fetches = tiling.step_keys() * depth * layouts.element_bytes / 16 / tiling.threads();
  const double key = layouts.element_bytes == 2 ? 9 + depth / 32 : 14 + depth / 3;
  const double step = tiling.keys * key + layouts.value_size / 2.0 + 80 + 8 * fetches;
  const double ends = 150 + 3.0 * layouts.value_size + 25.0 * tiling.slices;
  const double issue = (steps * step + ends) * subgroups / 4;
  const double memory = static_cast<double>(sizes.keys) * depth * layouts.element_bytes / 40;
  const double chain = steps * (2 * step + 200) + 2 * ends + 1000;
  return std::hypot(static_cast<double>(load) * std::hypot(issue, memory),
                    static_cast<double>(divide_up(load, resident)) * chain);
}

std::vector<AttentionTiling> list_tilings(const Attention& attention, const Target& target) {
  std::vector<AttentionTiling> tilings;
  for (const int query_blocks : {1, 2, 3, 4, 5, 6, 7, 8}) {
    for (const int slices : {1, 2, 4, 8}) {
      for (const int keys : {16, 32, 48, 64, 80}) {
        const AttentionTiling tiling{query_blocks, slices, keys};
        const AttentionLayouts layouts = attention_layouts(attention, tiling);
        if (tiling.threads() > 256 || registers(layouts, tiling) > 240 || shared_bytes(layouts) > target.shared_bytes) {
          continue;
        }
        tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

}  // namespace

Expr Attention::query_count() const { return product(extents_of(axes.rows)); }

Exprs Attention::grid(int group_queries) const {
  Exprs shape = extents_of(axes.batch);
  shape.push_back(ceil_div(query_count(), group_queries));
  return shape;
}

Attention describe_attention(const Group& group, const Target& target) {
  const Stage& scoring = group.stages[0];
  const Stage& mixing = group.stages[1];
  Attention attention{.axes = classify_attention_axes(group), .key = mixing.inner[0]};
  const ContractAxes& axes = attention.axes;
  const DType type = half_type_of(scoring.values[0], scoring.values[1]);
  attention.queries = as_factor(scoring.values[0], type, axes.rows, scoring.inner, target);
  attention.keys = as_factor(scoring.values[1], type, mixing.inner, scoring.inner, target);
  attention.values = as_factor(mixing.values[1], type, axes.columns, mixing.inner, target);
  return attention;
}

AttentionLayouts attention_layouts(const Attention& attention, const AttentionTiling& tiling) {
  AttentionLayouts layouts{.element_bytes = byte_size(attention.type()),
                           .key_size = padded(attention.keys.depth),
                           .value_size = padded(attention.values.side)};
  layouts.stages = ceil_div(attention.key.extent(), tiling.step_keys()).as_int() == 1 ? 1 : 2;
  layouts.queries = padded_layout(attention.type(), attention.queries.along_depth, tiling.queries(), layouts.key_size);
  layouts.keys = padded_layout(attention.type(), attention.keys.along_depth, tiling.step_keys(), layouts.key_size);
  layouts.values =
      padded_layout(attention.type(), attention.values.along_depth, layouts.value_size, tiling.step_keys());
  layouts.tile_elements =
      layouts.queries.elements() + layouts.stages * (layouts.keys.elements() + layouts.values.elements());
  layouts.sums = {tiling.slices * tiling.queries(), layouts.value_size, layouts.value_size + 8};
  layouts.board = 2 * layouts.sums.lines;
  return layouts;
}

std::vector<Variant<AttentionTiling>> choose_attention_tilings(const Attention& attention, const Target& target) {
  const std::vector<AttentionTiling> tilings = list_tilings(attention, target);
  const Expr batch = product(extents_of(attention.axes.batch));
  const auto cost = [&](const AttentionTiling& tiling, double scale) {
    const auto [batches, queries] = scaled_sizes(batch, attention.query_count(), scale);
    return cycles(attention, tiling, {batches, queries, typical_size(attention.key.extent())}, target);
  };
  const auto best = [&](double scale) {
    return std::ranges::min(tilings, {}, [&](const AttentionTiling& tiling) { return cost(tiling, scale); });
  };
  return choose_variants<AttentionTiling>(batch * attention.query_count(), best, cost);
}

}  // namespace isorun::compiler::schedule
