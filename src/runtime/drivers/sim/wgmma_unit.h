#pragma once

#include <deque>
#include <span>

#include "format/bytecode/program.h"
#include "format/target/matrix_instructions.h"
#include "runtime/drivers/sim/memory.h"
#include "runtime/drivers/sim/phase_barriers.h"

namespace isorun::runtime {

/// Kernel IR's WarpgroupMultiply. It multiplies at once, and reads the operands again when the threads wait for it, so
/// that whatever touches them in between is a race.
class WgmmaUnit {
 public:
  WgmmaUnit(CheckedMemory& memory, PhaseBarriers& barriers) : memory_(memory), barriers_(barriers) {}

  void start_group(uint32_t threads) { unfinished_.assign(threads / kWarpgroupThreads, {}); }
  struct Operands {
    uint32_t memory = 0;
    std::array<int64_t, 2> starts = {};
    DType type = DType::F16;
    bytecode::WarpgroupForm form;
    /// The first operand if it is in registers, by lane and then by thread.
    std::span<const uint16_t> fragments;
  };

  /// `team` is the first of the threads. Gives `lanes` sums for each thread, by lane and then by thread.
  std::vector<float> multiply(int team, const Operands& operands, uint32_t lanes);
  void wait(int team, int64_t unfinished);

 private:
  using Spans = std::vector<CheckedMemory::Span>;

  /// An operand in memory as `count` lines along K. What it reads is added to `spans`.
  std::vector<float> read_lines(int team, const Operands& operands, int which, uint32_t count, Spans& spans);

  const std::byte* read(CheckedMemory::Span operand, bool is_finished);

  CheckedMemory& memory_;
  PhaseBarriers& barriers_;
  int element_bytes_ = 2;
  /// By team, the oldest first.
  std::vector<std::deque<Spans>> unfinished_;
};

}  // namespace isorun::runtime
