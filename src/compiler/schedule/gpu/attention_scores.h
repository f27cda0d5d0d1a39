#pragma once

#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// The scores that `dots` give for a query and for the `lanes` keys of vector number `vector`. A query past the last
/// reads the last one, and keys past the last are hidden. Keys are taken `step_keys` at a time.
Expr scores_of(const Attention& group, const AttentionOperands& attention, const ExprMap& batch, const Expr& query,
               const Expr& vector, int lanes, int step_keys, const Expr& dots);

}  // namespace isorun::compiler::schedule
