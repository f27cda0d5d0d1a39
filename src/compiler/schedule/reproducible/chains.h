#pragma once

#include "compiler/schedule/gpu/multiplier.h"

/// Contractions in reproducible code: chains of kChainLength multiply-adds, whose sums are added from left to right.
namespace isorun::compiler::schedule {

/// Whether a contraction that sums in `type` must keep that order.
bool needs_chains(DType type, const Target& target);
/// Whether it must, and its `terms` may be more than one chain.
bool needs_several_chains(DType type, const Expr& terms, const Target& target);

/// Adds the launches for any contraction. A thread or lane computes each point, or on a GPU each chain of a few points.
/// Unless it `may_pack`, constants are read where they lie.
void sum_in_chains(const Contraction& group, const Target& target, Plan& plan, bool may_pack = true);

/// Adds a launch that adds up the sums of a contraction's chains, and does its epilogue. `partial` is the sum of the
/// chain `chain`, an Axis.
void add_up_chains(const Contraction& group, const Expr& chain, const Expr& partial, const Target& target, Plan& plan);

/// Gives `group` one or two inner axes, for the same terms in the same order. The extent of a second one divides
/// kChainLength, so a chain is a run of the first.
void align_with_chains(Contraction& group);

/// `multiplier`, made to begin a new chain after every `steps` steps.
std::unique_ptr<TileMultiplier> restart_chains(std::unique_ptr<TileMultiplier> multiplier, int64_t steps,
                                               Writer& writer);

}  // namespace isorun::compiler::schedule
