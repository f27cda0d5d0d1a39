#include "compiler/schedule/gpu/attention_scores.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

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

bool rounds_scores(const Attention& group, DType type) {
  bool rounds = false;
  visit(group.score, [&](const Expr& e) {
    rounds = rounds || (e.type() == type && depends_on(e, group.dot));
    return !rounds;
  });
  return rounds;
}

bool mixes_remainders(const Attention& group, const AttentionOperands& attention) {
  return is_half(attention.type()) && le(attention.key.extent(), kAttentionBlock).is_true() &&
         !rounds_scores(group, attention.type());
}

Expr remainder_of(const Expr& weight, DType type) { return weight - cast(DType::F32, cast(type, weight)); }

Expr with_remainders(const Expr& mixture, const Expr& remainders) {
  return select(lt(abs(remainders), -hidden_score()), mixture + remainders, mixture);
}

}  // namespace isorun::compiler::schedule
