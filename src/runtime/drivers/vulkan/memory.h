#pragma once

#include <list>
#include <map>

#include "runtime/drivers/vulkan/context.h"

namespace isorun::runtime::vulkan {

/// The greatest alignment that Vulkan may ask of a binding's offset. Every allocation starts and ends on it.
inline constexpr uint64_t kGranule = 256;

inline uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

/// A VkBuffer with memory of its own.
class Block {
 public:
  enum class Place : uint8_t {
    Device,
    Host,    ///< Mapped and coherent, for staging.
    Mapped,  ///< The same, and kernels may use it.
  };

  Block(const Context& context, uint64_t size, Place place);

  VkBuffer buffer() const { return buffer_.get(); }
  uint64_t size() const { return size_; }
  /// 0 without buffer device addresses.
  uint64_t device_address() const { return device_address_; }
  std::byte* mapped() const { return mapped_; }

 private:
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  uint64_t size_;
  uint64_t device_address_ = 0;
  std::byte* mapped_ = nullptr;
};

/// A run of bytes in a block.
struct Extent {
  const Block* block = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;

  bool overlaps(const Extent& other) const {
    return block == other.block && offset < other.offset + other.size && other.offset < offset + size;
  }
};

/// Where a range of an Allocator's memory lies. An empty one has no block.
Extent extent_of(const Range& range);

/// Tells the start of a range from that of any in another block, even one that has been freed. 0 for an empty range.
uint64_t identity_of(const Range& range);

/// Carves device-local blocks into allocations, since drivers allow few of their own and make them slowly.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  explicit Allocator(std::shared_ptr<const Context> context) : context_(std::move(context)) {}

  std::shared_ptr<Memory> allocate(size_t bytes);
  /// In a block of its own, which the host can read.
  std::shared_ptr<Memory> allocate_mapped(size_t bytes);

 private:
  friend Extent extent_of(const Range& range);
  friend uint64_t identity_of(const Range& range);
  class Allocation;

  struct Heap {
    Block block;
    /// The identity of its first byte.
    uint64_t identity;
    /// Sizes by offset. No two touch.
    std::map<uint64_t, uint64_t> gaps;
  };
  using Heaps = std::list<Heap>;

  Heaps::iterator add_heap(uint64_t least_size);
  void release(Heaps::iterator heap, uint64_t offset, uint64_t size);

  std::shared_ptr<const Context> context_;
  std::mutex mutex_;
  Heaps heaps_;
  uint64_t next_identity_ = kGranule;
};

}  // namespace isorun::runtime::vulkan
