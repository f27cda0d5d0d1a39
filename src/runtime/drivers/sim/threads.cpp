#include "runtime/drivers/sim/threads.h"

#include <algorithm>
#include <cstdint>

namespace isorun::runtime {

void Threads::start(int threads, size_t place) {
  places_.assign(threads, place);
  blocked_.assign(threads, false);
  choose_active();
}

void Threads::jump(size_t target, FunctionRef<bool(int)> taken) {
  each_active([&](int thread) { places_[thread] = taken(thread) ? target : place_ + 1; });
  choose_active();
}

bool Threads::block(FunctionRef<bool(int)> blocks) {
  jump(place_, [&](int thread) { return blocked_[thread] = blocks(thread); });
  return !active_.empty();
}

void Threads::advance_and_wake() {
  blocked_.assign(blocked_.size(), false);
  jump(place_, [](int) { return false; });
}

int Threads::first_blocked() const {
  const auto found = std::find(blocked_.begin(), blocked_.end(), true);
  return found == blocked_.end() ? -1 : static_cast<int>(found - blocked_.begin());
}

void Threads::choose_active() {
  place_ = SIZE_MAX;
  for (size_t thread = 0; thread < places_.size(); ++thread)
    place_ = blocked_[thread] ? place_ : std::min(place_, places_[thread]);
  next_waiting_ = SIZE_MAX;
  active_.clear();
  for (int thread = 0; thread < std::ssize(places_); ++thread) {
    if (blocked_[thread]) continue;
    if (places_[thread] != place_) {
      next_waiting_ = std::min(next_waiting_, places_[thread]);
    } else if (!active_.empty() && active_.back().first + active_.back().count == thread) {
      ++active_.back().count;
    } else {
      active_.push_back({thread, 1});
    }
  }
}

}  // namespace isorun::runtime
