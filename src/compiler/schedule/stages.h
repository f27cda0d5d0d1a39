#pragma once

#include "compiler/ir/expr/combiner.h"
#include "compiler/schedule/writer.h"

/// What the generators for Rows groups, and the epilogues of contractions, have in common.
namespace isorun::compiler::schedule {

/// `stage` with `replacements` made, and reading and writing nothing where `valid` is false. There its values are the
/// fold's identity.
Stage instantiate(const Stage& stage, const ExprMap& replacements, const Expr& valid = boolean(true));
Stores instantiate(Stores stores, const ExprMap& replacements, const Expr& valid = boolean(true));

/// `replacements`, with `axes` also replaced by `position`.
ExprMap with(ExprMap replacements, const Exprs& axes, const Exprs& position);

/// The same, given the row-major offset of the position.
ExprMap with_flat(ExprMap replacements, const Exprs& axes, const Expr& flat);

Exprs appended(Exprs list, const Expr& e);

/// The length of the part of [0, total) that begins at `start`, a multiple of `most`, and has at most that many places.
Expr part_of(const Expr& total, const Expr& start, int64_t most);

/// Whether an epilogue is so short that each register of a tile may have its own copy.
bool is_light(const Stores& epilogue);

/// As apply_combiner. A product that is summed becomes a multiply-add.
Exprs combine_tuples(const Exprs& combiner, const Exprs& first, const Exprs& second);

/// Does an instantiated stage's stores, and gives `folded` combined with its values. Reproducible code gets no
/// multiply-add from this, since whether a value is a product depends on fusion.
Exprs run_step(Writer& writer, const Stage& step, const Exprs& folded);

inline constexpr int64_t kMostUnrolled = 9;

/// kMostUnrolled, or 1 where each step is a great many instructions.
int64_t most_unrolled(const Target& target);

/// Runs a stage over `axes`, some of its inner ones, in row-major order. Up to `unrolled` steps need no loop, if
/// `most_unrolled` allows as many.
Exprs run_in_order(Writer& writer, const Exprs& axes, const ExprMap& at, const Exprs& folded, int lanes,
                   FunctionRef<Exprs(const ExprMap&, const Exprs&)> step, int64_t unrolled = kMostUnrolled);

/// Combines the lanes of each value of a tuple into one.
Exprs combine_lanes(Writer& writer, const Exprs& combiner, const Exprs& tuple);

/// How many neighbouring threads of the writer's groups can exchange values by `shuffle_xor`; 1 if none can.
int shuffle_reach(Writer& writer);

/// The tuple of the thread whose number is this one's XOR `distance`, which is below the reach.
Exprs shuffle_xor(Writer& writer, const Exprs& tuple, int distance);

/// Whether the group's memory is more nearly contiguous along its last inner axis than along its last outer one.
bool runs_along_rows(const Buffers& buffers, const Exprs& axes, const Exprs& inner, const Exprs& exprs);
bool runs_along_rows(const Rows& group);

/// Lays out anew the constants that are read with a stride along `axis`, so that they are contiguous along it.
void pack_constants_along(Rows& group, const Expr& axis, Plan& plan);

/// A contraction's axes by role, each list in the group's order. Rows are the axes of the first operand alone, and
/// columns those of the second.
struct ContractAxes {
  Exprs batch;
  Exprs rows;
  Exprs columns;
};

ContractAxes classify_axes(const Contraction& group);

/// A size for cost models, which is never 0. A dynamic one may be far above its hint, so it counts as
/// `least_if_dynamic` or more.
int64_t typical_size(const Expr& size, int64_t least_if_dynamic = 1);

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace isorun::compiler::schedule
