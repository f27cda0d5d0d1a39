#pragma once

#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// `score` for a query and for the `lanes` keys of vector number `vector`, with `dots` for the Variable `dot`. A query
/// past the last reads the last one. Unless `is_whole`, keys may lie past the last, and are hidden.
Expr scores_of(const Expr& score, const Expr& dot, const AttentionOperands& attention, const ExprMap& batch,
               const Expr& query, const Expr& vector, int lanes, bool is_whole, const Expr& dots);

/// Whether the model rounds its scores to `type` on their way to the softmax.
bool rounds_scores(const Attention& group, DType type);

/// Whether the values are also mixed by what rounding to 16 bits takes from each weight. With one block of keys those
/// errors are too few to cancel, and a second product costs next to nothing. Rounded scores have already lost more.
bool mixes_remainders(const Attention& group, const AttentionOperands& attention);
/// What rounding to `type` takes from an F32 weight.
Expr remainder_of(const Expr& weight, DType type);
/// A mixture with that of the remainders added. The latter means nothing where a value is infinite.
Expr with_remainders(const Expr& mixture, const Expr& remainders);

}  // namespace isorun::compiler::schedule
