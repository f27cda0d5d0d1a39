#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::host {

/// A buffer that is live from step `first` through step `last`.
struct Lifetime {
  Expr bytes;
  size_t first = 0;
  size_t last = 0;
};

struct Arena {
  /// Multiples of 64, in the order of the lifetimes.
  Exprs offsets;
  Expr bytes;
};

/// Places buffers in one block, so that no two that are live together overlap, whatever values the symbols take.
/// Buffers take turns in slots, and a slot is as large as the largest it ever holds. `lifetimes` are sorted by `first`.
Arena plan_arena(const std::vector<Lifetime>& lifetimes);

}  // namespace isorun::compiler::host
