#include "compiler/schedule/gpu/attention_tiling.h"

#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/attention.h"

namespace isorun::compiler::schedule {
namespace {

int padded(const Expr& mn) { return static_cast<int>(*round_up(mn.extent(), kAttentionBlock).as_int()); }

int64_t shared_bytes(const AttentionLayouts& layouts) {
  return int64_t{4} * layouts.board +
         std::max(layouts.element_bytes * layouts.tile_elements, 4 * layouts.accumulators.elements()) + 256;
}

int64_t registers(const AttentionLayouts& layouts, const AttentionTiling& tiling) {
  const int waiting =
      layouts.key_size / 4 + tiling.step_keys() * (layouts.key_size + layouts.value_size) / 2 / tiling.threads();
  return 48 + (layouts.value_size / 2 + tiling.keys * 3 / 4) * layouts.element_bytes / 2 +
         (layouts.first_stage == 0 ? waiting : 0);
}

struct Sizes {
  int64_t batch;
  int64_t queries;
  int64_t keys;
};

/// The cycles of the busiest compute unit, from what it must issue and fetch and from one group's own chain of steps.
double cycles(const AttentionOperands& attention, const AttentionTiling& tiling, const Sizes& sizes,
              const Target& target) {
  const AttentionLayouts layouts = attention_layouts(attention, tiling);
  const int64_t load = divide_up(sizes.batch * divide_up(sizes.queries, tiling.queries()), target.compute_units);
  const int64_t resident = std::max<int64_t>(std::min(target.shared_bytes / shared_bytes(layouts),
                                                      kUnitRegisters / (registers(layouts, tiling) * tiling.threads())),
                                             1);
  const auto steps = static_cast<double>(divide_up(sizes.keys, tiling.step_keys()));
  const double subgroups = tiling.threads() / 32.0;
  const double head_sizes = layouts.key_size + layouts.value_size;

  // Instructions that a subgroup issues, fitted on an H100. For each key: its softmax, and its share of the two
  // products, of which F32 takes three. For each step: rescaling the output accumulator, the barrier, and each 16-byte
  // fetch.
  const double fetches = tiling.step_keys() * head_sizes * layouts.element_bytes / 16 / tiling.threads();
  const double key = layouts.element_bytes == 2 ? 9 + head_sizes / 32 : 14 + head_sizes / 3;
  const double step = tiling.keys * key + layouts.value_size / 2.0 + 80 + 8 * fetches;
  // Once: reading the queries, joining the slices and storing the result.
  const double ends = 150 + 3.0 * layouts.value_size + 25.0 * tiling.slices;
  // A compute unit issues four instructions a cycle, and fetches 40 bytes.
  const double issue = (steps * step + ends) * subgroups / 4;
  const double memory = static_cast<double>(sizes.keys) * head_sizes * layouts.element_bytes / 40;
  // Alone, a subgroup issues every other cycle, and waits for memory in each step and at the start.
  const double chain = steps * (2 * step + 200) + 2 * ends + 1000;
  // hypot is a soft maximum of limits that partly overlap.
  return std::hypot(static_cast<double>(load) * std::hypot(issue, memory),
                    static_cast<double>(divide_up(load, resident)) * chain);
}

std::vector<AttentionTiling> list_tilings(const AttentionOperands& attention, const Target& target) {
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

Expr AttentionOperands::query_count() const { return product(extents_of(axes.rows)); }

Exprs AttentionOperands::grid(int group_queries) const {
  Exprs shape = extents_of(axes.batch);
  shape.push_back(ceil_div(query_count(), group_queries));
  return shape;
}

std::pair<ExprMap, Expr> AttentionOperands::place_group(Writer& writer, int group_queries) const {
  const Exprs shape = grid(group_queries);
  if (!key_table.skips_keys()) {
    const Exprs place = writer.compute_position(writer.group_id(), shape);
    return {with({}, axes.batch, place), place.back() * group_queries};
  }
  // The keys and values of so many heads stay in the cache.
  constexpr int64_t kHeadsAtOnce = 8;
  const Exprs batch = extents_of(axes.batch);
  const auto [head, tile] = place_in_bands(writer, writer.group_id(), product(batch), shape.back(), kHeadsAtOnce);
  return {with({}, axes.batch, writer.compute_position(head, batch)),
          writer.compute_index(shape.back() - 1 - tile, shape.back()) * group_queries};
}

void AttentionOperands::store_statistics(Writer& writer, const ExprMap& batch, const Expr& query, const Expr& peak,
                                         const Expr& total, const Expr& condition) const {
  if (!statistics.defined()) return;
  const Expr address = substitute(statistics.position()[0], with_flat(batch, axes.rows, query));
  const Expr is_stored = condition & lt(query, query_count());
  const auto buffer = static_cast<int>(statistics.id());
  writer.store({{buffer, address, peak, is_stored}, {buffer, address + 1, total, is_stored}});
}

AttentionTiling streaming_tiling(const AttentionOperands& attention, const Target& target) {
  AttentionTiling tiling{.slices = 4};
  while (tiling.slices > 1 && shared_bytes(attention_layouts(attention, tiling)) > target.shared_bytes)
    tiling.slices /= 2;
  return tiling;
}

AttentionOperands describe_attention(const Attention& group, const Target& target, FreshNames& names) {
  AttentionOperands attention{
      .axes = classify_attention_axes(group), .key = group.key_axis, .has_copies = target.has(feature::kAsyncCopy)};
  const ContractAxes& axes = attention.axes;
  const DType type = half_type_of(group.query, group.key);
  attention.queries = as_operand(group.query, type, axes.rows, group.head_axes, target, names);
  attention.keys = as_operand(group.key, type, {group.key_axis}, group.head_axes, target, names);
  attention.values = as_operand(group.value, type, axes.columns, {group.key_axis}, target, names);
  return attention;
}

AttentionLayouts attention_layouts(const AttentionOperands& attention, const AttentionTiling& tiling) {
  AttentionLayouts layouts{.element_bytes = byte_size(attention.type()),
                           .key_size = padded(attention.keys.k),
                           .value_size = padded(attention.values.mn)};
  layouts.has_one_step = ceil_div(attention.key.extent(), tiling.step_keys()).as_int() == 1;
  layouts.stages = layouts.has_one_step || !attention.has_copies ? 1 : 2;
  layouts.queries = padded_layout(attention.type(), attention.queries.is_k_major, tiling.queries(), layouts.key_size);
  layouts.keys = padded_layout(attention.type(), attention.keys.is_k_major, tiling.step_keys(), layouts.key_size);
  layouts.values = padded_layout(attention.type(), attention.values.is_k_major, layouts.value_size, tiling.step_keys());
  layouts.first_stage = attention.has_copies ? layouts.queries.elements() : 0;
  layouts.tile_elements =
      std::max(layouts.queries.elements(),
               layouts.first_stage + layouts.stages * (layouts.keys.elements() + layouts.values.elements()));
  layouts.accumulators = {tiling.slices * tiling.queries(), layouts.value_size, layouts.value_size + 8};
  layouts.board = 2 * layouts.accumulators.lines;
  return layouts;
}

std::vector<Variants<AttentionTiling>> list_attention_tilings(const AttentionOperands& attention, const Target& target,
                                                              size_t most) {
  const std::vector<AttentionTiling> tilings = list_tilings(attention, target);
  const Expr batch = product(extents_of(attention.axes.batch));
  const auto cost = [&](const AttentionTiling& tiling, double scale) {
    const auto [batches, queries] = scaled_sizes(batch, attention.query_count(), scale);
    return cycles(attention, tiling, {batches, queries, typical_size(attention.key.extent())}, target);
  };
  const auto best = [&](double scale) {
    return least_by<AttentionTiling>(tilings, [&](const AttentionTiling& tiling) { return cost(tiling, scale); });
  };
  return with_alternatives<AttentionTiling>(
      choose_variants<AttentionTiling>(batch * attention.query_count(), best, cost), most, tilings,
      [&](const AttentionTiling& tiling) { return cost(tiling, 1); });
}

}  // namespace isorun::compiler::schedule
