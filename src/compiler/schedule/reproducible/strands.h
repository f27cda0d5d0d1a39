#pragma once

#include "compiler/schedule/stages.h"

/// Reductions in reproducible code: blocks of kBlockLength terms, each folded in kStrands strands that a butterfly
/// joins. These three functions give the same bits, and differ in where the strands are. Each does the stage's stores
/// too, and gives its results.
namespace isorun::compiler::schedule {

/// Whether `stage` must be folded by one of them.
bool needs_strands(const Stage& stage, const Target& target);
bool needs_strands(const Rows& group, const Target& target);

/// One strand after another. The `lanes` are different points, of which those that are `valid` exist.
Exprs fold_strands_in_turn(Writer& writer, const Stage& stage, const ExprMap& at, int lanes, const Expr& valid);

/// The strands are the lanes of a vector.
Exprs fold_strands_in_lanes(Writer& writer, const Stage& stage, const ExprMap& at);

/// The strands are a team of threads, `spacing` apart, in which this one is `member`. All of them get the results.
Exprs fold_strands_in_team(Writer& writer, const Stage& stage, const ExprMap& at, const Expr& member, int spacing);

}  // namespace isorun::compiler::schedule
