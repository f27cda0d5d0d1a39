#include "compiler/host/arena.h"

#include <algorithm>
#include <map>

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::host {
namespace {

/// The largest of any number of sizes. Only the latest few are compared with the next, so each costs the same.
class Largest {
 public:
  void add(const Expr& size) {
    if (!seen_.insert(size).second) return;
    if (std::ranges::any_of(latest_, [&](const Expr& other) { return le(size, other).is_true(); })) return;
    std::erase_if(latest_, [&](const Expr& other) { return le(other, size).is_true(); });
    latest_.push_back(size);
    constexpr size_t kMostCompared = 6;
    if (latest_.size() <= kMostCompared) return;
    earlier_ = max(earlier_, latest_.front());
    latest_.erase(latest_.begin());
  }

  Expr value() const {
    Expr largest = earlier_;
    for (const Expr& size : latest_) largest = max(largest, size);
    return largest;
  }

 private:
  ExprSet seen_;
  Exprs latest_;
  Expr earlier_ = 0;
};

struct Slot {
  Largest bytes;
  int64_t typical = 0;
};

}  // namespace

Arena plan_arena(const std::vector<Lifetime>& lifetimes) {
  std::vector<Slot> slots;
  std::multimap<int64_t, size_t> free_by_size;
  std::multimap<size_t, size_t> busy_until;
  std::vector<size_t> slot_of;

  for (const Lifetime& lifetime : lifetimes) {
    while (!busy_until.empty() && busy_until.begin()->first < lifetime.first) {
      const size_t freed = busy_until.extract(busy_until.begin()).mapped();
      free_by_size.emplace(slots[freed].typical, freed);
    }
    // The smallest free slot that is large enough, else the largest. A small buffer may not hold up a much larger slot.
    constexpr int64_t kMostWaste = 8;
    const int64_t typical = estimate(lifetime.bytes);
    auto best = free_by_size.lower_bound(typical);
    if (best != free_by_size.end() && best->first / kMostWaste > typical + kernel::kBufferAlignment)
      best = free_by_size.end();
    if (best == free_by_size.end() && !free_by_size.empty() && free_by_size.begin()->first < typical) {
      best = std::prev(free_by_size.lower_bound(typical));
    }
    const size_t chosen = best == free_by_size.end() ? slots.size() : free_by_size.extract(best).mapped();
    if (chosen == slots.size()) slots.emplace_back();

    Slot& slot = slots[chosen];
    slot.typical = std::max(slot.typical, typical);
    slot.bytes.add(lifetime.bytes);
    busy_until.emplace(lifetime.last, chosen);
    slot_of.push_back(chosen);
  }

  // Slots of fixed size come first, so that a new length moves as few buffers as it can.
  Arena arena{.bytes = 0};
  Exprs starts(slots.size());
  for (const bool is_fixed : {true, false}) {
    for (size_t i = 0; i < slots.size(); ++i) {
      const Expr largest = slots[i].bytes.value();
      if (largest.is_constant() != is_fixed) continue;
      starts[i] = arena.bytes;
      arena.bytes = arena.bytes + round_up(largest, kernel::kBufferAlignment);
    }
  }
  for (const size_t slot : slot_of) arena.offsets.push_back(starts[slot]);
  return arena;
}

}  // namespace isorun::compiler::host
