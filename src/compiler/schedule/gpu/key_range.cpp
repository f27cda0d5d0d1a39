#include "compiler/schedule/gpu/key_range.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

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
  const auto index = [&](const Expr& bound) {
    return cast(DType::Index, clamp(bound, int_constant(DType::I32, 0), cast(DType::I32, count)));
  };
  const Expr first_step =
      writer.compute_index(min(floor_div(index(bounds[0]), step_keys), max(all_steps - 1, 0)), all_steps + 1);
  const Expr steps = writer.compute_index(max(ceil_div(index(bounds[1]), step_keys) - first_step, 0), all_steps + 1);
  return {first_step, steps, writer.compute_index(index(bounds[3]), count + 1),
          writer.compute_index(index(bounds[2]), count + 1)};
}

}  // namespace isorun::compiler::schedule
