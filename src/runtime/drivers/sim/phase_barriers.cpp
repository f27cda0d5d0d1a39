#include "runtime/drivers/sim/phase_barriers.h"

#include <algorithm>

#include "base/format.h"
#include "format/target/matrix_instructions.h"

namespace isorun::runtime {
namespace {

constexpr int64_t kBlockBytes = int64_t{8} * kLineBytes;

int64_t& entry(std::vector<int64_t>& clock, size_t place) {
  clock.resize(std::max(clock.size(), place + 1));
  return clock[place];
}

void merge(std::vector<int64_t>& clock, const std::vector<int64_t>& other) {
  for (size_t i = 0; i < other.size(); ++i) entry(clock, i) = std::max(entry(clock, i), other[i]);
}

}  // namespace

void PhaseBarriers::start_group(uint32_t threads) {
  clocks_.assign((threads + kWarpgroupThreads - 1) / kWarpgroupThreads, {});
  barriers_.clear();
  blocks_.clear();
}

void PhaseBarriers::initialize(const Span& barrier, int64_t arrivals) {
  const Barrier fresh{clocks_.size() + barriers_.size(), arrivals, 0, arrivals};
  if (!barriers_.try_emplace({barrier.memory, barrier.position}, fresh).second)
    memory_.fail(barrier.thread, format("initialises barrier {} again", barrier.position));
}

void PhaseBarriers::arrive(const Span& barrier, int64_t arrivals, int64_t bytes) {
  Barrier& found = find(barrier);
  if (arrivals > found.missing_arrivals)
    memory_.fail(barrier.thread, format("arrives at barrier {} more often than its phase expects", barrier.position));
  merge(found.gathered, clock_of(barrier));
  found.missing_arrivals -= arrivals;
  found.missing_bytes += bytes;
  end_if_complete(found);
}

bool PhaseBarriers::passes(const Span& barrier, int64_t phase) {
  const Barrier& found = find(barrier);
  Clock& clock = clock_of(barrier);
  // The hardware tells phases apart by their parity alone.
  if (entry(clock, found.number) < phase || found.phase > phase + 1) {
    memory_.fail(barrier.thread,
                 format("waits for phase {} of barrier {}, which it could take for another", phase, barrier.position));
  }
  if (found.phase <= phase) return false;
  merge(clock, found.released);
  return true;
}

void PhaseBarriers::copy(const Span& tile, int64_t bytes, const Span& barrier) {
  Barrier& found = find(barrier);
  Clock& clock = clock_of(tile);
  const int64_t first = tile.position * (bytes / tile.count) / kBlockBytes;
  for (int64_t number = first; number * kBlockBytes < first * kBlockBytes + bytes; ++number) {
    Block& block = blocks_[{tile.memory, number}];
    bool is_free = block.unfinished_reads == 0 && entry(clock, block.barrier) >= block.phases;
    for (size_t team = 0; team < block.reads.size(); ++team)
      is_free = is_free && entry(clock, team) >= block.reads[team];
    if (!is_free)
      memory_.fail(tile.thread,
                   format("copies a tensor to position {}: a race, since it may be in use", tile.position));
    block = {found.number, found.phase + 1};
  }
  found.missing_bytes -= bytes;
  end_if_complete(found);
}

bool PhaseBarriers::is_copied(const Span& tile, int element_bytes) const {
  return blocks_.contains({tile.memory, tile.position * element_bytes / kBlockBytes});
}

void PhaseBarriers::read(const Span& tile, int element_bytes, bool is_finished) {
  const size_t team = tile.thread / kWarpgroupThreads;
  Clock& clock = clock_of(tile);
  const int64_t now = ++entry(clock, team);
  const int64_t end = (tile.position + tile.count) * element_bytes;
  for (int64_t number = tile.position * element_bytes / kBlockBytes; number * kBlockBytes < end; ++number) {
    Block& block = blocks_[{tile.memory, number}];
    if (block.phases == 0 || entry(clock, block.barrier) < block.phases) {
      memory_.fail(tile.thread, format("multiplies from position {}: a tensor copy to it has not been waited for",
                                       number * kBlockBytes / element_bytes));
    }
    block.unfinished_reads += is_finished ? -1 : 1;
    entry(block.reads, team) = now;
  }
}

PhaseBarriers::Barrier& PhaseBarriers::find(const Span& barrier) {
  const auto found = barriers_.find({barrier.memory, barrier.position});
  if (found == barriers_.end())
    memory_.fail(barrier.thread, format("uses barrier {}, which is uninitialised", barrier.position));
  return found->second;
}

PhaseBarriers::Clock& PhaseBarriers::clock_of(const Span& span) { return clocks_[span.thread / kWarpgroupThreads]; }

void PhaseBarriers::end_if_complete(Barrier& barrier) {
  if (barrier.missing_arrivals != 0 || barrier.missing_bytes != 0) return;
  entry(barrier.gathered, barrier.number) = ++barrier.phase;
  barrier.released = barrier.gathered;
  barrier.missing_arrivals = barrier.arrivals;
}

}  // namespace isorun::runtime
