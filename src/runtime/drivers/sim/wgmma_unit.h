#pragma once

#include <deque>
#include <span>

#include "format/target/matrix_instructions.h"
#include "runtime/drivers/sim/memory.h"

namespace isorun::runtime {

/// Kernel IR's WarpgroupMultiply. It multiplies at once, and reads the operands again when the threads wait for it, so
/// that whatever touches them in between is a race.
class WgmmaUnit {
 public:
  explicit WgmmaUnit(CheckedMemory& memory) : memory_(memory) {}

  void start_group(uint32_t threads) { unfinished_.assign(threads / kWarpgroupThreads, {}); }
  /// `team` is the first of the threads. `accumulators` are by lane and then by thread.
  void multiply(int team, uint32_t memory, const std::array<int64_t, 2>& starts, DType type,
                std::span<float> accumulators);
  void wait(int team, int64_t unfinished);

 private:
  using Operands = std::array<CheckedMemory::Span, 2>;

  const std::byte* read(CheckedMemory::Span operand);

  CheckedMemory& memory_;
  /// By team, the oldest first.
  std::vector<std::deque<Operands>> unfinished_;
};

}  // namespace isorun::runtime
