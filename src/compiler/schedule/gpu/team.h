#pragma once

#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

/// Joins the partial folds of a team of threads: by a butterfly of shuffles within a subgroup, and through shared
/// memory between subgroups.
class TeamCombiner {
 public:
  /// A team has `size` threads, a power of two, which are `spacing` apart. Each value has `lanes`.
  TeamCombiner(Writer& writer, int size, int spacing, int lanes)
      : writer_(writer), size_(size), spacing_(spacing), lanes_(lanes) {}

  /// Gives every thread of a team the fold of all their tuples. All threads of the group must get here together.
  Exprs combine(const Exprs& combiner, Exprs tuple);

 private:
  Writer& writer_;
  int size_;
  int spacing_;
  int lanes_;
  /// Shared memory for tuples, by their types.
  std::unordered_map<std::string, std::vector<int>> scratches_;
  bool scratch_used_ = false;
};

}  // namespace isorun::compiler::schedule
