#include "compiler/schedule/gpu/key_range.h"

#include <algorithm>
#include <bit>
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {
namespace {

Expr word(const Expr& e) { return cast(DType::I32, e); }

std::optional<KeyTable> by_formula(const Mask& mask, const Expr& key) {
  const auto seen = span_where(!mask.is_hidden, key);
  const auto clear = span_where(mask.is_clear, key);
  const auto plain = span_where(mask.is_plain, key);
  if (!seen || !clear || !plain) return std::nullopt;
  const Expr may_skip = boolean(mask.is_outright) | lt(clear->first, clear->end);
  const KeyTable table{word(select(may_skip, seen->first, 0)), word(select(may_skip, seen->end, key.extent())),
                       eq(plain->first, seen->first) & eq(plain->end, seen->end) & lt(seen->first, seen->end),
                       mask.plain_score};
  return table.skips_keys() ? std::optional(table) : std::nullopt;
}

}  // namespace

KeyTable add_key_table(const Attention& group, const Expr& is_filled, const Target& target, Plan& plan) {
  const Mask mask = find_mask(group);
  const Expr& key = group.key_axis;
  if (key.is_constant()) return {word(0), word(1), boolean(false), group.score};
  KeyTable table{word(0), word(key.extent()), boolean(mask.is_plain.is_true()),
                 mask.is_plain.is_true() ? mask.plain_score : group.score};
  const ContractAxes roles = classify_attention_axes(group);
  const Exprs conditions = {mask.is_hidden, mask.is_clear, mask.is_plain};
  Exprs axes = group.axes;
  std::erase_if(axes, [&](const Expr& axis) {
    return std::ranges::none_of(conditions, [&](const Expr& e) { return depends_on(e, axis); });
  });
  // A bias for every head is as large as the scores, and too costly to read twice.
  const bool is_as_large = axes.size() > 1 && axes.size() + roles.columns.size() == group.axes.size() &&
                           std::ranges::any_of(collect(conditions, ExprKind::Load), [&](const Expr& load) {
                             return depends_on(load, key) && std::ranges::all_of(axes, [&](const Expr& axis) {
                                      return depends_on(load.position()[0], axis);
                                    });
                           });
  if (is_filled.is_false() || !depends_on(mask.is_hidden, key) || is_as_large) return table;
  if (const std::optional<KeyTable> formula = by_formula(mask, key)) return *formula;

  const int buffer = plan.add_temporary(DType::I32, select(is_filled, product(extents_of(axes)) * 3, 0));
  const Expr row = linearize(axes, extents_of(axes)) * 3;
  Stage search{.inner = {key},
               .values = {select(mask.is_hidden, word(INT32_MAX), word(key)),
                          select(mask.is_hidden, word(0), word(key + 1)), word(mask.is_plain), word(mask.is_clear)},
               .init = {word(INT32_MAX), word(0), word(0), word(0)}};
  const auto [a, b] = combiner_parameters(search.values);
  search.combine = {min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]};
  for (size_t i = 0; i < search.values.size(); ++i) search.results.push_back(plan.names.variable(DType::I32));
  const Exprs& found = search.results;
  const Expr may_skip = mask.is_outright ? boolean(true) : gt(found[3], 0);
  const Stores stores = {{buffer, row, select(may_skip, found[0], table.first)},
                         {buffer, row + 1, select(may_skip, found[1], table.end)},
                         {buffer, row + 2, word(gt(found[2], 0) & eq(found[2], found[1] - found[0]))}};
  const size_t first_launch = plan.launches.size();
  add_launches(Rows{.buffers = plan.buffers, .axes = axes, .stages = {search, {.stores = stores}}}, target, plan);
  plan.idle_unless(first_launch, is_filled);
  const auto entry = [&](int place) { return plan.load(buffer, row + place, is_filled); };
  return {entry(0), select(is_filled, entry(1), table.end), ne(entry(2), 0), mask.plain_score};
}

KeyRange read_key_range(Writer& writer, const AttentionOperands& attention, const ExprMap& batch,
                        const Expr& first_query, int queries, int step_keys) {
  const KeyTable& table = attention.key_table;
  const Expr count = extents_of({&attention.key, 1})[0];
  const Expr all_steps = ceil_div(count, step_keys);
  if (!table.skips_keys()) return {0, all_steps, 0, select(table.is_plain, count, 0)};

  const int lanes = std::min(shuffle_reach(writer), static_cast<int>(std::bit_floor<unsigned>(queries)));
  // Least and greatest over the queries: of their first keys and ends, and of the ends and starts of their plain runs.
  const Exprs row = {table.first, table.end, select(table.is_plain, table.end, 0), table.first};
  const auto join = [](const Exprs& a, const Exprs& b) {
    return Exprs{min(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3])};
  };
  Exprs bounds;
  for (int first = 0; first < queries; first += lanes) {
    const Expr query =
        min(first_query + min(first + floor_mod(writer.thread_id(), lanes), queries - 1), attention.query_count() - 1);
    const ExprMap at = with_flat(batch, attention.axes.rows, query);
    Exprs own = row;
    for (Expr& bound : own) bound = substitute(bound, at);
    bounds = bounds.empty() ? own : join(bounds, own);
  }
  bounds = writer.compute(bounds);
  for (int distance = 1; distance < lanes; distance *= 2)
    bounds = writer.compute(join(bounds, shuffle_xor(writer, bounds, distance)));
  const auto index = [&](const Expr& bound) { return cast(DType::Index, clamp(bound, word(0), word(count))); };
  const Expr first_step =
      writer.compute_index(min(floor_div(index(bounds[0]), step_keys), max(all_steps - 1, 0)), all_steps + 1);
  const Expr steps = writer.compute_index(max(ceil_div(index(bounds[1]), step_keys) - first_step, 0), all_steps + 1);
  return {first_step, steps, writer.compute_index(index(bounds[3]), count + 1),
          writer.compute_index(index(bounds[2]), count + 1)};
}

}  // namespace isorun::compiler::schedule
