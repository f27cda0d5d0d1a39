#include "compiler/schedule/gpu/attention_scores.h"

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

Expr scores_of(const Attention& group, const AttentionOperands& attention, const ExprMap& batch, const Expr& query,
               const Expr& vector, int lanes, int step_keys, const Expr& dots) {
  const Expr count = attention.key.extent();
  const Expr key = vector * lanes + lane_axis(lanes);
  const bool is_whole = known_divisor(count) % step_keys == 0;
  const Expr read = is_whole ? key
                    : known_divisor(count) % lanes == 0
                        ? min(vector, floor_div(count, lanes) - 1) * lanes + lane_axis(lanes)
                        : min(key, count - 1);
  const Exprs& rows = attention.axes.rows;
  ExprMap at = with(batch, rows, delinearize(min(query, attention.query_count() - 1), extents_of(rows)));
  at = with(std::move(at), {attention.key, group.dot}, {read, dots});
  const Expr score = substitute(group.score, at);
  return is_whole ? score : select(lt(key, count), score, hidden_score());
}

}  // namespace isorun::compiler::schedule
