#pragma once

#include <cstring>

#include "base/format.h"
#include "format/target/target.h"
#include "runtime/drivers/sim/memory.h"
#include "runtime/drivers/sim/threads.h"

namespace isorun::runtime {

/// The threads of a group run in step. Each lane of a register holds that lane of every thread, side by side, so
/// arithmetic for the whole group is one call of the function that `vm` uses.
class ThreadGroup {
 protected:
  using Instruction = bytecode::Instruction;
  using Register = bytecode::Register;
  using Span = CheckedMemory::Span;

  explicit ThreadGroup(const Target& target) : target_(target), memory_(workspace_) {}

  /// Sizes known at compile time save a call for each element.
  static void copy_element(std::byte* to, const std::byte* from, size_t size) {
    switch (size) {
      case 1: *to = *from; break;
      case 2: std::memcpy(to, from, 2); break;
      case 4: std::memcpy(to, from, 4); break;
      default: std::memcpy(to, from, 8);
    }
  }

  Register offset(Register place, size_t size, int thread, size_t lane = 0) const {
    return static_cast<Register>(size_t{place} * width_ + (lane * width_ + thread) * size);
  }

  std::byte* at(Register place, size_t size, int thread, size_t lane = 0) const {
    return workspace_.frame() + offset(place, size, thread, lane);
  }

  template <typename T>
  T get(Register place, int thread, size_t lane = 0) const {
    T value;
    std::memcpy(&value, at(place, sizeof value, thread, lane), sizeof value);
    return value;
  }

  int64_t index(Register place, int thread, size_t lane = 0) const {
    return index_bytes_ == 4 ? get<int32_t>(place, thread, lane) : get<int64_t>(place, thread, lane);
  }

  void set_index(Register place, int thread, int64_t value) {
    copy_element(at(place, index_bytes_, thread), reinterpret_cast<const std::byte*>(&value), index_bytes_);
  }

  /// Wraps as the index type does.
  int64_t sum(uint64_t a, uint64_t b) const {
    return index_bytes_ == 4 ? static_cast<int32_t>(a + b) : static_cast<int64_t>(a + b);
  }

  /// Fails unless the active threads are whole teams of `size`.
  void require_whole(int size, const char* operation, const char* team) const {
    for (const Threads::Run& run : threads_.active()) {
      if (run.first % size == 0 && run.count % size == 0) continue;
      const bool late_start = run.first % size != 0;
      const int absent = late_start ? run.first - 1 : run.first + run.count;
      memory_.fail(late_start ? run.first : absent - 1,
                   format("reaches {} that thread {} of its {} does not", operation, absent, team));
    }
  }

  /// Calls `visit` with the first thread of each active team of `size`.
  void each_team(int size, const char* operation, const char* team, FunctionRef<void(int)> visit) const {
    require_whole(size, operation, team);
    for (const Threads::Run& run : threads_.active()) {
      for (int first = run.first; first < run.first + run.count; first += size) visit(first);
    }
  }

  const Target& target_;
  /// Threads in a group.
  uint32_t width_ = 1;
  size_t index_bytes_ = 4;
  Workspace workspace_;
  CheckedMemory memory_;
  Threads threads_;
  /// One thread's lanes, or one line of a matrix, end to end.
  std::vector<std::byte> staging_;
};

}  // namespace isorun::runtime
