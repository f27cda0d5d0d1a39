#include "runtime/session/memory_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/error.h"
#include "base/units.h"

namespace isorun::runtime {
namespace {

constexpr size_t kSmallestBlock = 256;
constexpr uint64_t kLeastAllowance = 1 << 20;
constexpr uint64_t kRunsUntilDisowned = 16;

/// Rounds up by an eighth at most, so that like sizes share blocks.
size_t block_size(size_t bytes) {
  const size_t step = std::max(kSmallestBlock, std::bit_floor(bytes) / 8);
  return (bytes + step - 1) / step * step;
}

/// Idle blocks may hold as much as was ever in use at once, and this much more. A GPU gets more, since it allocates
/// and frees slowly.
size_t idle_allowance(const DeviceInfo& device) {
  constexpr uint64_t kShareOfGpu = 512;
  return device.target.has_workgroups() && !device.software
             ? std::max(kLeastAllowance, device.memory_bytes / kShareOfGpu)
             : kLeastAllowance;
}

}  // namespace

Buffer MemoryPool::allocate(size_t bytes) {
  if (bytes == 0) return {};
  Block* const idle = find_idle(bytes);
  Block& block = idle != nullptr ? *idle : add_block(bytes);
  block.run = run_;
  block.is_outgrown = false;
  block.tick = ++tick_;
  // Taking a reference also orders our use after that of the thread that dropped the last one.
  return {lease(block.memory), 0, bytes};
}

Buffer MemoryPool::allocate_apart(size_t bytes) {
  require_possible(bytes);
  return {lease(device_.allocate(bytes)), 0, bytes};
}

/// Passes over a few blocks that other libraries may still be reading, and then waits for one.
MemoryPool::Block* MemoryPool::find_idle(size_t bytes) {
  constexpr int kMostPassedOver = 32;
  const size_t largest_fit = 2 * block_size(bytes);
  int passed_over = 0;
  for (auto fit = std::ranges::lower_bound(blocks_, bytes, {}, &Block::size);
       fit != blocks_.end() && fit->size <= largest_fit; ++fit) {
    if (!fit->is_idle()) continue;
    if (const std::shared_ptr<const Fence> foreign = fit->memory->foreign_work()) {
      if (!foreign->has_passed() && ++passed_over < kMostPassedOver) continue;
      foreign->wait();
      fit->memory->set_foreign_work(nullptr);
    }
    return &*fit;
  }
  return nullptr;
}

void MemoryPool::require_possible(size_t bytes) const {
  const DeviceInfo& device = device_.info();
  if (bytes > (device.memory_bytes != 0 ? device.memory_bytes : uint64_t{1} << 48)) {
    device_error("{}: out of memory: the run needs a block of {}, which is too large for the device{}", device.id,
                 bytes_text(bytes), device.memory_bytes != 0 ? "'s " + bytes_text(device.memory_bytes) : "");
  }
}

MemoryPool::Block& MemoryPool::add_block(size_t bytes) {
  require_possible(bytes);
  // An earlier run's block that is just too small is the sign of a tensor that grows, such as a decoder's cache.
  bool grows = false;
  for (Block& other : blocks_) {
    if (other.run == run_ || other.size >= bytes || other.size < bytes - bytes / 8) continue;
    grows = other.is_outgrown = true;
  }
  const size_t least_size = (bytes + kSmallestBlock - 1) / kSmallestBlock * kSmallestBlock;
  Block block = {.size = saves_memory_ ? least_size : block_size(grows ? bytes + bytes / 2 : bytes)};
  size_t used = block.size;
  for (const Block& other : blocks_) used += other.is_idle() ? 0 : other.size;
  const size_t peak = std::max(peak_used_bytes_, used);
  trim(saves_memory_ ? peak - used + kLeastAllowance : peak + idle_allowance(device_.info()));
  try {
    block.memory = device_.allocate(block.size);
  } catch (const DeviceError&) {
    trim(0);
    block.size = least_size;
    block.memory = device_.allocate(block.size);
  }
  peak_used_bytes_ = peak;
  const auto place = std::ranges::upper_bound(blocks_, block.size, {}, &Block::size);
  return *blocks_.insert(place, std::move(block));
}

void MemoryPool::clear() {
  trim(0);
  peak_used_bytes_ = held_bytes();
}

void MemoryPool::trim(size_t keep) {
  std::vector<Block*> idle;
  size_t idle_bytes = 0;
  for (Block& block : blocks_) {
    if (!block.is_idle()) continue;
    idle.push_back(&block);
    idle_bytes += block.size;
  }
  if (idle_bytes <= keep) return;
  drain_();
  std::ranges::sort(idle, {}, &Block::tick);
  for (auto block = idle.begin(); idle_bytes > keep; ++block) {
    idle_bytes -= (*block)->size;
    (*block)->memory.reset();
  }
  std::erase_if(blocks_, [](const Block& block) { return block.memory == nullptr; });
  if (saves_memory_) device_.finish_freeing();
}

void MemoryPool::end_run() {
  // Freeing waits for the device, which in the middle of a run would cut its batch in two.
  const auto is_spare = [](const Block& block) { return block.is_outgrown && block.is_idle(); };
  size_t spare_bytes = 0;
  for (const Block& block : blocks_) spare_bytes += is_spare(block) ? block.size : 0;
  if (spare_bytes > idle_allowance(device_.info())) {
    drain_();
    std::erase_if(blocks_, is_spare);
  }
  if (++run_ % kRunsUntilDisowned != 0) return;
  // Otherwise a caller who keeps every output would make each search longer than the last.
  std::erase_if(blocks_, [&](const Block& block) { return !block.is_idle() && run_ - block.run > kRunsUntilDisowned; });
}

size_t MemoryPool::held_bytes() const {
  size_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.size;
  return bytes;
}

}  // namespace isorun::runtime
