#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "runtime/drivers/sim/memory.h"

namespace isorun::runtime {

/// Kernel IR's transaction barriers, and the order that they give to tensor copies and the products that read them.
///
/// Each warpgroup has a vector clock: what it knows of every warpgroup's finished reads, and of every barrier's ended
/// phases. Arrivals pass that on to those who wait. So what is found does not depend on the order in which threads run.
/// The groups of a pair do the same, so an arrival in both stands for one from each.
class PhaseBarriers {
 public:
  using Span = CheckedMemory::Span;

  explicit PhaseBarriers(const CheckedMemory& memory) : memory_(memory) {}

  void start_group(uint32_t threads);

  // `barrier` is its element, and the thread that acts.
  void initialize(const Span& barrier, int64_t arrivals);
  void arrive(const Span& barrier, int64_t arrivals, int64_t bytes);
  /// False if the thread must wait.
  bool passes(const Span& barrier, int64_t phase);

  /// Records a copy to `tile` of `bytes`, which arrives at once.
  void copy(const Span& tile, int64_t bytes, const Span& barrier);
  /// Whether a tensor copy has written to the first element of `tile`.
  bool is_copied(const Span& tile, int element_bytes) const;
  /// Records the start or the end of a product's reading.
  void read(const Span& tile, int element_bytes, bool is_finished);

 private:
  /// By warpgroup, and then by barrier.
  using Clock = std::vector<int64_t>;
  using Place = std::pair<uint32_t, int64_t>;

  struct Barrier {
    /// Its place in a Clock.
    size_t number = 0;
    int64_t arrivals = 0;
    /// The present phase, and what it still waits for.
    int64_t phase = 0;
    int64_t missing_arrivals = 0;
    int64_t missing_bytes = 0;
    /// What has been passed on in all phases, and in those that have ended.
    Clock gathered;
    Clock released;
  };

  /// Eight lines of a tile.
  struct Block {
    /// The copy that filled it is known to be complete once this place of a Clock has this value.
    size_t barrier = 0;
    int64_t phases = 0;
    /// By warpgroup, the time of its last read.
    Clock reads;
    int unfinished_reads = 0;
  };

  Barrier& find(const Span& barrier);
  Clock& clock_of(const Span& span);
  void end_if_complete(Barrier& barrier);

  const CheckedMemory& memory_;
  std::vector<Clock> clocks_;
  std::map<Place, Barrier> barriers_;
  std::map<Place, Block> blocks_;
};

}  // namespace isorun::runtime
