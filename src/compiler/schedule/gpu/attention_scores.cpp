#include "compiler/schedule/gpu/attention_scores.h"

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

Expr scores_of(const Expr& score, const Expr& dot, const AttentionOperands& attention, const ExprMap& batch,
               const Expr& query, const Expr& vector, int lanes, bool is_whole, const Expr& dots) {
  const Expr count = attention.key.extent();
  const Expr key = vector * lanes + lane_axis(lanes);
  const Expr read = is_whole ? key
                    : known_divisor(count) % lanes == 0
                        ? min(vector, floor_div(count, lanes) - 1) * lanes + lane_axis(lanes)
                        : min(key, count - 1);
  const Exprs& rows = attention.axes.rows;
  ExprMap at = with(batch, rows, delinearize(min(query, attention.query_count() - 1), extents_of(rows)));
  at = with(std::move(at), {attention.key, dot}, {read, dots});
  const Expr placed = substitute(score, at);
  return is_whole ? placed : select(lt(key, count), placed, hidden_score());
}

}  // namespace isorun::compiler::schedule
