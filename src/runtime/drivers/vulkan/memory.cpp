#include "runtime/drivers/vulkan/memory.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/spirv_abi.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr uint64_t kLeastHeap = 16 << 20;
constexpr uint64_t kGreatestHeap = spirv_abi::kWindowBytes;

/// Drivers list memory types with the best for each purpose first.
uint32_t choose_memory_type(const Adapter& adapter, uint32_t allowed, Block::Place place) {
  constexpr VkMemoryPropertyFlags kMappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const bool host = place != Block::Place::Device;
  const VkMemoryPropertyFlags needed = host ? kMappable : 0;
  const VkMemoryPropertyFlags liked = host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  for (const VkMemoryPropertyFlags wanted : {needed | liked, needed}) {
    for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
      if ((allowed >> i & 1) != 0 && (adapter.memory.memoryTypes[i].propertyFlags & wanted) == wanted) return i;
    }
  }
  device_error("{} has no memory for buffers", adapter.info.name);
}

}  // namespace

Block::Block(const Context& context, uint64_t size, Place place) : size_(size) {
  const std::string doing = format("allocate {} bytes", size);
  const bool addressed = place != Place::Host && context.adapter().info.target.has(spirv_abi::kDeviceAddress);
  VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (place != Place::Host) {
    usage |=
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;
  }
  if (addressed) usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  buffer_ = context.create(context.vkCreateBuffer, context.vkDestroyBuffer,
                           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage}, doing);

  VkMemoryRequirements needs{};
  context.vkGetBufferMemoryRequirements(context.device(), buffer(), &needs);
  VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                            .allocationSize = needs.size,
                            .memoryTypeIndex = choose_memory_type(context.adapter(), needs.memoryTypeBits, place)};
  VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                  .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  if (addressed) chain(info, flags);
  memory_ = context.create(context.vkAllocateMemory, context.vkFreeMemory, info, doing);
  check(context.vkBindBufferMemory(context.device(), buffer(), memory_.get(), 0), doing);

  if (addressed) {
    const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer()};
    device_address_ = context.vkGetBufferDeviceAddress(context.device(), &query);
  }
  if (place != Place::Device) {
    void* mapped = nullptr;
    check(context.vkMapMemory(context.device(), memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped), doing);
    mapped_ = static_cast<std::byte*>(mapped);
  }
}

class Allocator::Allocation final : public Memory {
 public:
  Allocation(std::shared_ptr<Allocator> owner, Heaps::iterator heap, uint64_t offset, size_t bytes)
      : Memory(heap->block.device_address() + offset, bytes, heap->block.mapped()),
        owner_(std::move(owner)),
        heap_(heap),
        offset_(offset) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() override { owner_->release(heap_, offset_, padded(size())); }

  static uint64_t padded(size_t bytes) { return round_up(std::max<uint64_t>(bytes, 1), kGranule); }
  const Heap& heap() const { return *heap_; }
  uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<Allocator> owner_;
  Heaps::iterator heap_;
  uint64_t offset_;
};

Extent extent_of(const Range& range) {
  if (range.size == 0) return {};
  const auto& allocation = static_cast<const Allocator::Allocation&>(*range.memory);
  return {&allocation.heap().block, allocation.offset() + range.offset, range.size};
}

uint64_t identity_of(const Range& range) {
  if (range.size == 0) return 0;
  const auto& allocation = static_cast<const Allocator::Allocation&>(*range.memory);
  return allocation.heap().identity + allocation.offset() + range.offset;
}

std::shared_ptr<Memory> Allocator::allocate(size_t bytes) {
  const Adapter& adapter = context_->adapter();
  if (const uint64_t limit = std::min(adapter.largest_allocation, adapter.info.memory_bytes) / kGranule * kGranule;
      bytes > limit) {
    device_error("{} is out of memory: {} bytes are needed in one piece, and it allows {}", adapter.info.name, bytes,
                 limit);
  }
  const uint64_t size = Allocation::padded(bytes);
  const std::scoped_lock lock(mutex_);
  for (auto heap = heaps_.begin();; ++heap) {
    if (heap == heaps_.end()) heap = add_heap(size);
    // A block made for one large allocation is not shared, so that it is freed with it.
    if (heap->block.size() > kGreatestHeap && heap->block.size() != size) continue;
    const auto gap = std::ranges::find_if(heap->gaps, [&](const auto& each) { return each.second >= size; });
    if (gap == heap->gaps.end()) continue;
    const auto [offset, room] = *gap;
    heap->gaps.erase(gap);
    if (room > size) heap->gaps.emplace(offset + size, room - size);
    return std::make_shared<Allocation>(shared_from_this(), heap, offset, bytes);
  }
}

std::shared_ptr<Memory> Allocator::allocate_mapped(size_t bytes) {
  const uint64_t size = Allocation::padded(bytes);
  const std::scoped_lock lock(mutex_);
  heaps_.push_back({Block(*context_, size, Block::Place::Mapped), next_identity_});
  next_identity_ += size;
  return std::make_shared<Allocation>(shared_from_this(), std::prev(heaps_.end()), 0, bytes);
}

Allocator::Heaps::iterator Allocator::add_heap(uint64_t least_size) {
  uint64_t total = 0;
  for (const Heap& heap : heaps_) total += heap.block.size();
  // A few large allocations would leave much of a shared heap empty. Without addresses, a kernel reaches few heaps.
  const bool is_alone = least_size >= 2 * kLeastHeap && context_->adapter().info.target.has(spirv_abi::kDeviceAddress);
  const uint64_t size = is_alone ? least_size : std::max(least_size, std::clamp(total, kLeastHeap, kGreatestHeap));
  heaps_.push_back({Block(*context_, size, Block::Place::Device), next_identity_, {{0, size}}});
  next_identity_ += size;
  return std::prev(heaps_.end());
}

void Allocator::release(Heaps::iterator heap, uint64_t offset, uint64_t size) {
  const std::scoped_lock lock(mutex_);
  auto& gaps = heap->gaps;
  if (const auto after = gaps.find(offset + size); after != gaps.end()) {
    size += after->second;
    gaps.erase(after);
  }
  if (const auto next = gaps.lower_bound(offset); next != gaps.begin()) {
    if (const auto [start, room] = *std::prev(next); start + room == offset) {
      offset = start;
      size += room;
    }
  }
  gaps[offset] = size;
  if (size == heap->block.size()) heaps_.erase(heap);
}

}  // namespace isorun::runtime::vulkan
