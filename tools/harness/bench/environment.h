#pragma once

#include "tools/harness/bench/results.h"
#include "tools/harness/engines/interruption.h"

/// Where and what a run measures.
namespace isorun::tools::harness::bench {

Machine this_machine(int cores);

/// What git says of `revision` in `folder`; with "" for it, of the work tree there. If git does not know a revision, it
/// is taken as the hash.
Commit find_commit(const std::string& folder, const std::string& revision, const Interruption& interruption);

/// One that no other run has.
std::string new_run_id();

}  // namespace isorun::tools::harness::bench
