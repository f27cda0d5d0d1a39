#pragma once

#include "format/target/target.h"

namespace isorun {

/// Calls `visit(name, member)` for each numeric member of a Target. Module files and JSON store them by these names.
template <typename MaybeConstTarget, typename Visit>
void for_each_limit(MaybeConstTarget& target, const Visit& visit) {
  // Naming every member makes a new one a compile error here, where it would otherwise be lost from files.
  auto& [kind, name, architecture, features, index_type, compute_units, vector_bytes, vector_registers, l1_bytes,
         l2_bytes, max_threads, subgroup_size, shared_bytes, loop_budget] = target;
  visit("compute_units", compute_units);
  visit("vector_bytes", vector_bytes);
  visit("vector_registers", vector_registers);
  visit("l1_bytes", l1_bytes);
  visit("l2_bytes", l2_bytes);
  visit("max_threads", max_threads);
  visit("subgroup_size", subgroup_size);
  visit("shared_bytes", shared_bytes);
  visit("loop_budget", loop_budget);
}

}  // namespace isorun
