#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mutex>
#include "base/error.h"
#include "format/module/module.h"
#include "format/target/target.h"

/// What a driver implements. Every failure is a DeviceError.
namespace isorun::runtime {

/// A point in the work that a GPU has been given. Any thread may use it.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool has_passed() const = 0;
  virtual void wait() const = 0;
};

/// A stream of the caller's, as the driver's API names it; 0 for none.
using StreamHandle = uintptr_t;

/// A block of device memory, aligned to 64 bytes at least. It keeps alive what it needs of its device.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  virtual ~Memory() = default;

  /// What kernels address it by.
  uint64_t address() const { return address_; }
  size_t size() const { return size_; }
  /// Set if the host reads and writes it directly and at full speed, whenever no queue is using it.
  std::byte* host() const { return host_; }

  /// Null, or a fence before which other libraries' work may still use it.
  std::shared_ptr<const Fence> foreign_work() const {
    const std::lock_guard lock(mutex_);
    return foreign_work_;
  }

  void set_foreign_work(std::shared_ptr<const Fence> fence) {
    const std::lock_guard lock(mutex_);
    foreign_work_ = std::move(fence);
  }

 protected:
  Memory(uint64_t address, size_t size, std::byte* host) : address_(address), size_(size), host_(host) {}

 private:
  uint64_t address_;
  size_t size_;
  std::byte* host_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Fence> foreign_work_;
};

struct Range {
  Memory* memory = nullptr;
  size_t offset = 0;
  size_t size = 0;

  bool operator==(const Range&) const = default;
};

/// One launch. Its arguments are runs in the Batch's arrays, as long as the KernelInfo says.
struct Dispatch {
  int32_t kernel = 0;
  uint32_t first_buffer = 0;
  uint32_t first_scalar = 0;
  /// At least 1.
  int64_t groups = 1;

  bool operator==(const Dispatch&) const = default;
};

/// A straight run of launches. An empty buffer argument may have no memory.
struct Batch {
  std::vector<Dispatch> dispatches;
  std::vector<Range> buffers;
  std::vector<Bits> scalars;

  bool operator==(const Batch&) const = default;
};

/// A stream of work that runs a Program, for one thread at a time. Operations take effect as if in order;
/// launches whose ranges do not conflict may overlap. Memory must outlive the work that uses it.
class Queue {
 public:
  virtual ~Queue() = default;

  /// May return before the work is done. A GPU driver records a batch once for its sequence of kernels and replays it,
  /// patching the arguments that changed.
  virtual void submit(const Batch& batch) = 0;
  /// How many recordings `submit` has made, where the driver counts them.
  virtual int64_t recording_count() const { return 0; }
  /// Runs a batch to its end, and gives the seconds that each dispatch took.
  virtual std::vector<double> profile(const Batch& batch) = 0;

  /// `source` may be reused as soon as this returns.
  virtual void upload(std::span<const std::byte> source, const Range& destination) = 0;
  /// Returns when `destination` is filled.
  virtual void download(const Range& source, std::span<std::byte> destination) = 0;
  virtual void copy(const Range& source, const Range& destination) = 0;
  virtual void wait() = 0;

  /// Says whether other queues are at work, so that throughput counts for more than this one's latency.
  virtual void expect_company(bool) {}

  // A driver that has no streams of the caller's needs none of these.

  /// Later operations go to `stream`, or for 0 to the queue's own. They still follow all earlier ones.
  virtual void use_stream(StreamHandle stream) {
    if (stream != 0) user_error("only the cuda device takes a stream");
  }
  /// Later operations follow the work that other libraries have queued on the default stream by now.
  virtual void follow_default_stream() {}
  /// Leaves the caller's stream, and gives a fence after the operations so far. `use_stream` comes next.
  virtual std::shared_ptr<const Fence> mark() { return nullptr; }
  /// Later operations follow `fence`, which is of this device.
  virtual void wait_for(const Fence& fence) { fence.wait(); }
};

/// Code that is loaded on a device. Any thread may use it, and it outlives its queues.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::unique_ptr<Queue> create_queue() = 0;
};

struct DeviceInfo {
  /// "cuda:0"
  std::string id;
  std::string name;
  std::string vendor;
  std::string driver;
  /// A GPU interface that runs on the CPU.
  bool software = false;
  /// 0 if unknown.
  uint64_t memory_bytes = 0;
  /// Everything the device offers.
  Target target;
};

/// An open device. Any thread may use it.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// How many threads of the host each of its queues may run kernels on.
  virtual int threads() const { return 1; }
  virtual std::shared_ptr<Memory> allocate(size_t bytes) = 0;
  /// For a few words that kernels seldom write and the host often reads: Memory::host is set if the device allows.
  virtual std::shared_ptr<Memory> allocate_mapped(size_t bytes) { return allocate(bytes); }
  /// The host's own bytes as device memory, without a copy, or null if this device cannot use them so. They are aligned
  /// to 64 bytes, and the caller keeps them alive.
  virtual std::shared_ptr<Memory> borrow(std::span<const std::byte> bytes) = 0;
  /// `code` was compiled for `target`, whose features this device has; both outlive the program, as the device does.
  virtual std::unique_ptr<Program> load(const module::Code& code, const Target& target) = 0;
  /// Where freeing memory would wait for the device, it is put off. This does it now.
  virtual void finish_freeing() {}
};

struct DeviceOptions {
  /// For devices that run on the CPU; 0 for as many as this process may use.
  int threads = 0;
};

/// What a device's own compiler says of a kernel, such as its registers and spills, by that compiler's names.
struct KernelStatistics {
  std::string kernel;
  std::vector<std::pair<std::string, double>> figures;
};

/// The entry points of a driver. Each folder under drivers/ has a `Driver NAME_driver()` in its driver.h.
struct Driver {
  /// The devices present, in the order of their indices. Where there is none, the DeviceError says why and how to fix
  /// it.
  std::vector<DeviceInfo> (*enumerate)();
  std::shared_ptr<Device> (*open)(int index, const DeviceOptions& options);
  /// Compiles `code` as Device::load does, but allocates and runs nothing. Null if the driver cannot tell.
  std::vector<KernelStatistics> (*statistics)(int index, const module::Code& code, const Target& target) = nullptr;
};

}  // namespace isorun::runtime
