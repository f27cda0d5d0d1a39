#include "runtime/device/host_device.h"

#include <cstring>

#include "base/error.h"
#include "base/host_tensor.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "runtime/device/host_limits.h"

namespace isorun::runtime {
namespace {

class BorrowedMemory : public Memory {
 public:
  explicit BorrowedMemory(std::span<const std::byte> bytes)
      : Memory(reinterpret_cast<uintptr_t>(bytes.data()), bytes.size(), const_cast<std::byte*>(bytes.data())) {}
};

class OwnedMemory final : public BorrowedMemory {
 public:
  OwnedMemory(const FreshBytes& fresh, std::shared_ptr<std::atomic<size_t>> total)
      : BorrowedMemory(fresh.writable), storage_(fresh.bytes), total_(std::move(total)) {
    *total_ += size();
  }

  ~OwnedMemory() override { *total_ -= size(); }

 private:
  Bytes storage_;
  std::shared_ptr<std::atomic<size_t>> total_;
};

}  // namespace

HostDevice::HostDevice(DeviceInfo info, const DeviceOptions& options)
    : info_(std::move(info)),
      threads_(options.threads > 0 ? options.threads : available_cpus()),
      allocated_bytes_(std::make_shared<std::atomic<size_t>>(0)) {
  if (info_.memory_bytes == 0) info_.memory_bytes = available_memory();
}

std::shared_ptr<Memory> HostDevice::allocate(size_t bytes) {
  const uint64_t used = *allocated_bytes_;
  if (bytes > info_.memory_bytes || used > info_.memory_bytes - bytes) {
    device_error("{}: out of memory: cannot allocate {} with {} of {} in use", info_.id, bytes_text(bytes),
                 bytes_text(used), bytes_text(info_.memory_bytes));
  }
  return std::make_shared<OwnedMemory>(FreshBytes(bytes), allocated_bytes_);
}

std::shared_ptr<Memory> HostDevice::borrow(std::span<const std::byte> bytes) {
  return std::make_shared<BorrowedMemory>(bytes);
}

void HostQueue::submit(const Batch& batch) {
  const ThreadPool::Caller caller(pool_);
  for (const Dispatch& dispatch : batch.dispatches) run(batch, dispatch);
}

std::vector<double> HostQueue::profile(const Batch& batch) {
  std::vector<double> seconds;
  seconds.reserve(batch.dispatches.size());
  const ThreadPool::Caller caller(pool_);
  for (const Dispatch& dispatch : batch.dispatches) {
    const Stopwatch stopwatch;
    run(batch, dispatch);
    seconds.push_back(stopwatch.seconds());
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
