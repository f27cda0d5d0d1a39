#include "runtime/drivers/sim/threads.h"

#include <algorithm>
#include <cstdint>

namespace isorun::runtime {

void Threads::start(int threads, size_t place) {
  places_.assign(threads, place);
  choose_active();
}

void Threads::jump(size_t target, FunctionRef<bool(int)> taken) {
  each_active([&](int thread) { places_[thread] = taken(thread) ? target : place_ + 1; });
  choose_active();
}

void Threads::choose_active() {
  place_ = std::ranges::min(places_);
  next_waiting_ = SIZE_MAX;
  active_.clear();
  for (int thread = 0; thread < std::ssize(places_); ++thread) {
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
