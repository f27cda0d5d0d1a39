#include "compiler/schedule/key_table.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/generators.h"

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
  if (!depends_on(mask.is_hidden, key) || is_as_large) return table;
  if (const std::optional<KeyTable> formula = by_formula(mask, key)) return *formula;
  if (is_filled.is_false()) return table;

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

KeySpan keys_seen(Writer& writer, const Attention& group, const KeyTable& table, const Expr& queries,
                  FunctionRef<ExprMap(const Expr&)> at_query) {
  const Expr keys = extents_of({&group.key_axis, 1})[0];
  if (table.first == word(0) && table.end == word(keys)) return {0, keys};
  const Exprs bounds = writer.fold(queries, {word(keys), word(0)}, 1, [&](const Expr& query, const Exprs& carried) {
    const ExprMap at = at_query(query);
    return Exprs{min(carried[0], substitute(table.first, at)), max(carried[1], substitute(table.end, at))};
  });
  const auto index = [&](const Expr& bound) {
    return writer.compute_index(cast(DType::Index, clamp(bound, word(0), word(keys))), keys + 1);
  };
  return {index(bounds[0]), index(bounds[1])};
}

}  // namespace isorun::compiler::schedule
