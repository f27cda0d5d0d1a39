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

/// Memory counts most where lengths are long, and only there does a kernel for much work need its temporaries.
int64_t at_long_lengths(const Expr& bytes) {
  constexpr int64_t kTimesTypical = 2;
  return estimate(transform(bytes, ExprKind::Symbol, [](const Expr& size) {
    const bool is_length = size.type() == DType::Index && size.hint() > 1 && size.hint() < INT32_MAX;
    return is_length ? Expr(std::min<int64_t>(size.hint() * kTimesTypical, size.interval().high)) : size;
  }));
}

struct Slot {
  Largest bytes;
  int64_t typical = 0;
  /// The first step of each buffer in it, by its last.
  std::map<size_t, size_t> busy;

  bool is_free(const Lifetime& lifetime) const {
    const auto next = busy.lower_bound(lifetime.first);
    return next == busy.end() || next->second > lifetime.last;
  }
};

/// Gives buffers their slots. They come from the largest to the smallest, and equal ones in order of time.
class SlotChooser {
 public:
  size_t place(const Lifetime& lifetime, int64_t typical) {
    if (std::exchange(typical_, typical) != typical) {
      larger_ = slots.size();
      equal_by_end_.clear();
    }
    size_t chosen = find_larger(lifetime);
    if (chosen == larger_) {
      const bool can_follow = !equal_by_end_.empty() && equal_by_end_.begin()->first < lifetime.first;
      chosen = can_follow ? equal_by_end_.extract(equal_by_end_.begin()).mapped() : slots.size();
      if (!can_follow) slots.push_back({.typical = typical});
      equal_by_end_.emplace(lifetime.last, chosen);
    }
    slots[chosen].bytes.add(lifetime.bytes);
    slots[chosen].busy.emplace(lifetime.last, lifetime.first);
    return chosen;
  }

  std::vector<Slot> slots;

 private:
  /// Or `larger_`. A much larger slot is passed over, since sharing it would order launches for little gain.
  size_t find_larger(const Lifetime& lifetime) const {
    constexpr size_t kMostTried = 64;
    constexpr int64_t kMostWaste = 8;
    size_t slot = larger_ - std::min(larger_, kMostTried);
    while (slot < larger_ &&
           (slots[slot].typical / kMostWaste > typical_ + kernel::kBufferAlignment || !slots[slot].is_free(lifetime)))
      ++slot;
    return slot;
  }

  int64_t typical_ = -1;
  /// How many slots were opened for larger buffers, and the others by the step at which they come free.
  size_t larger_ = 0;
  std::multimap<size_t, size_t> equal_by_end_;
};

}  // namespace

Arena plan_arena(const std::vector<Lifetime>& lifetimes) {
  std::multimap<int64_t, size_t, std::greater<>> by_size;
  for (size_t i = 0; i < lifetimes.size(); ++i) by_size.emplace(at_long_lengths(lifetimes[i].bytes), i);
  SlotChooser chooser;
  std::vector<size_t> slot_of(lifetimes.size());
  for (const auto& [typical, i] : by_size) slot_of[i] = chooser.place(lifetimes[i], typical);
  const std::vector<Slot>& slots = chooser.slots;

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
