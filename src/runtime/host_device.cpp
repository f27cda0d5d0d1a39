#include "runtime/host_device.h"

#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

namespace isorun::runtime {
namespace {

/// Blocks from this size up are mapped, so that freeing one gives its pages back to the system at once.
constexpr size_t kMappedBytes = size_t{128} << 10;
constexpr size_t kAlignment = 64;

class BorrowedMemory : public Memory {
 public:
  BorrowedMemory(std::byte* start, size_t size) : Memory(reinterpret_cast<uintptr_t>(start), size, start) {}
};

class OwnedMemory final : public BorrowedMemory {
 public:
  OwnedMemory(size_t size, std::shared_ptr<std::atomic<uint64_t>> total)
      : BorrowedMemory(obtain(size), size), total_(std::move(total)) {
    *total_ += size;
  }

  ~OwnedMemory() override {
    *total_ -= size();
    if (size() < kMappedBytes) {
      std::free(host());
    } else {
      munmap(host(), size());
    }
  }

 private:
  static std::byte* obtain(size_t size) {
    void* start = size < kMappedBytes ? std::aligned_alloc(kAlignment, (size / kAlignment + 1) * kAlignment)
                                      : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == nullptr || start == MAP_FAILED) device_error("out of memory: cannot allocate {}", bytes_text(size));
#ifdef MADV_HUGEPAGE
    if (size >= kMappedBytes) madvise(start, size, MADV_HUGEPAGE);
#endif
    return static_cast<std::byte*>(start);
  }

  std::shared_ptr<std::atomic<uint64_t>> total_;
};

}  // namespace

HostDevice::HostDevice(DeviceInfo info, const DeviceOptions& options)
    : info_(std::move(info)),
      pool_(std::make_shared<ThreadPool>(options.threads)),
      allocated_bytes_(std::make_shared<std::atomic<uint64_t>>(0)) {
  if (info_.memory_bytes == 0) info_.memory_bytes = available_memory();
}

std::shared_ptr<Memory> HostDevice::allocate(size_t bytes) {
  const uint64_t used = *allocated_bytes_;
  if (bytes > info_.memory_bytes || used > info_.memory_bytes - bytes) {
    device_error("{}: out of memory: cannot allocate {} with {} of {} in use", info_.id, bytes_text(bytes),
                 bytes_text(used), bytes_text(info_.memory_bytes));
  }
  return std::make_shared<OwnedMemory>(bytes, allocated_bytes_);
}

std::shared_ptr<Memory> HostDevice::borrow(std::span<const std::byte> bytes) {
  return std::make_shared<BorrowedMemory>(const_cast<std::byte*>(bytes.data()), bytes.size());
}

void HostQueue::submit(const Batch& batch) {
  for (const Dispatch& dispatch : batch.dispatches) run(batch, dispatch);
}

std::vector<double> HostQueue::profile(const Batch& batch) {
  std::vector<double> seconds;
  seconds.reserve(batch.dispatches.size());
  for (const Dispatch& dispatch : batch.dispatches) {
    const auto start = std::chrono::steady_clock::now();
    run(batch, dispatch);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return seconds;
}

void HostQueue::upload(std::span<const std::byte> source, const Range& destination) {
  if (!source.empty()) std::memcpy(host_address(destination), source.data(), source.size());
}

void HostQueue::download(const Range& source, std::span<std::byte> destination) {
  if (!destination.empty()) std::memcpy(destination.data(), host_address(source), destination.size());
}

void HostQueue::copy(const Range& source, const Range& destination) {
  if (source.size > 0) std::memmove(host_address(destination), host_address(source), source.size);
}

}  // namespace isorun::runtime
