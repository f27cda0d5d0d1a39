#pragma once

#include <functional>

#include "runtime/session/buffer.h"

namespace isorun::runtime {

/// Recycles blocks of device memory. A block is idle when only the pool refers to it, so a buffer may outlive the pool
/// and be dropped on any thread. The choice of block depends only on which are idle, never on the order they became so:
/// a repeated run gets the same addresses, and a GPU's recording of it replays unchanged.
class MemoryPool {
 public:
  /// `drain` finishes all queued work. It is called before any block goes back to the device.
  MemoryPool(Device& device, std::function<void()> drain) : device_(device), drain_(std::move(drain)) {}

  Buffer allocate(size_t bytes);

  /// A block outside the pool, which goes back to the device with its last user.
  Buffer allocate_apart(size_t bytes);

  /// Frees idle blocks, those unused for longest first, until at most `keep` idle bytes are left.
  void trim(size_t keep);

  /// Frees all idle blocks, and forgets how much was ever in use.
  void clear();

  /// While this is on, a new block takes the place of idle ones, so the pool holds little more than was ever in use.
  void save_memory(bool saves) { saves_memory_ = saves; }

  /// Call between runs. Leaves blocks that have been in use for many runs to their users.
  void end_run();

  /// The bytes in the pool's blocks, idle or not.
  size_t held_bytes() const;

 private:
  struct Block {
    std::shared_ptr<Memory> memory;
    size_t size = 0;
    /// When it was last handed out.
    uint64_t run = 0;
    uint64_t tick = 0;
    /// Whether a larger block has taken its place since it was last used.
    bool is_outgrown = false;

    bool is_idle() const { return memory.use_count() == 1; }
  };

  Block* find_idle(size_t bytes);
  void require_possible(size_t bytes) const;
  Block& add_block(size_t bytes);

  Device& device_;
  std::function<void()> drain_;
  /// By size, then by age.
  std::vector<Block> blocks_;
  bool saves_memory_ = false;
  size_t peak_used_bytes_ = 0;
  uint64_t run_ = 0;
  uint64_t tick_ = 0;
};

}  // namespace isorun::runtime
