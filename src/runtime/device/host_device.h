#pragma once

#include <atomic>

#include "runtime/device/device.h"
#include "runtime/device/thread_pool.h"

namespace isorun::runtime {

/// The part of a device that is the same for all that run on the CPU. A driver adds `load`.
/// Memory::address() is the host's pointer.
class HostDevice : public Device {
 public:
  /// Fills in `info.memory_bytes` if it is 0.
  HostDevice(DeviceInfo info, const DeviceOptions& options);

  const DeviceInfo& info() const override { return info_; }
  /// Refuses to go past `info().memory_bytes` in all, since the system would grant that and later kill the process.
  std::shared_ptr<Memory> allocate(size_t bytes) override;
  std::shared_ptr<Memory> borrow(std::span<const std::byte> bytes) override;

  int threads() const override { return threads_; }

 private:
  DeviceInfo info_;
  int threads_;
  std::shared_ptr<std::atomic<size_t>> allocated_bytes_;
};

/// A queue whose work is done when each call returns. A driver adds `run`.
class HostQueue : public Queue {
 public:
  explicit HostQueue(int threads) : pool_(threads) {}

  void submit(const Batch& batch) override;
  std::vector<double> profile(const Batch& batch) override;

  void upload(std::span<const std::byte> source, const Range& destination) override;
  void download(const Range& source, std::span<std::byte> destination) override;
  void copy(const Range& source, const Range& destination) override;
  void wait() override {}

 protected:
  /// Runs one of `batch.dispatches` to its end.
  virtual void run(const Batch& batch, const Dispatch& dispatch) = 0;

  ThreadPool pool_;
};

/// Where a range of a HostDevice's memory starts; null if it has no memory.
inline std::byte* host_address(const Range& range) {
  return range.memory == nullptr ? nullptr : range.memory->host() + range.offset;
}

}  // namespace isorun::runtime
