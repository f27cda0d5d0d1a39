#pragma once

#include "compiler/schedule/plan.h"

/// The generators that reproducible code may use where the order of a fold decides its bits.
namespace isorun::compiler::schedule {

/// Up to `most` candidates for a contraction that `needs_chains`, and at least one.
Candidates list_chained_candidates(Contraction group, const Target& target, size_t most);

/// Adds launches in which one thread or lane scans each row from left to right.
void scan_left_to_right(const Scan& group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
