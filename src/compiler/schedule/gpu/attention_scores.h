#pragma once

#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// `score` for a query and for the `lanes` keys of vector number `vector`, with `dots` for the Variable `dot`. A query
/// past the last reads the last one. Unless `is_whole`, keys may lie past the last, and are hidden.
Expr scores_of(const Expr& score, const Expr& dot, const AttentionOperands& attention, const ExprMap& batch,
               const Expr& query, const Expr& vector, int lanes, bool is_whole, const Expr& dots);

}  // namespace isorun::compiler::schedule
