#include "runtime/drivers/streams/device.h"

#include <algorithm>

#include <mutex>
#include "base/error.h"

namespace isorun::runtime::streams {
namespace {

/// Freeing waits for all the work on a GPU, so blocks are collected here and freed when memory is next wanted.
class FreedBlocks {
 public:
  explicit FreedBlocks(std::shared_ptr<const Context> context) : context_(std::move(context)) {}
  FreedBlocks(const FreedBlocks&) = delete;
  ~FreedBlocks() { free_above(0); }

  void add(Address address, size_t size) {
    const std::lock_guard lock(mutex_);
    addresses_.push_back(address);
    bytes_ += std::max<size_t>(size, 1);
  }

  /// Frees them all if they hold more than `bytes`.
  void free_above(size_t bytes) {
    std::vector<Address> addresses;
    if (const std::lock_guard lock(mutex_); bytes_ > bytes) {
      addresses.swap(addresses_);
      bytes_ = 0;
    }
    const Context::Scope scope(*context_);
    for (const Address address : addresses) context_->api().free(address);
  }

 private:
  std::shared_ptr<const Context> context_;
  std::mutex mutex_;
  std::vector<Address> addresses_;
  size_t bytes_ = 0;
};

class GpuMemory final : public Memory {
 public:
  GpuMemory(std::shared_ptr<FreedBlocks> freed, Address address, size_t size)
      : Memory(address, size, nullptr), freed_(std::move(freed)) {}
  ~GpuMemory() override { freed_->add(address(), size()); }

 private:
  std::shared_ptr<FreedBlocks> freed_;
};

/// Pinned host memory, which has the same address on the GPU.
class MappedMemory final : public Memory {
 public:
  MappedMemory(std::shared_ptr<const Context> context, void* start, size_t size)
      : Memory(reinterpret_cast<Address>(start), size, static_cast<std::byte*>(start)), context_(std::move(context)) {}

  ~MappedMemory() override {
    const Context::Scope scope(*context_);
    context_->api().free_pinned(host());
  }

 private:
  std::shared_ptr<const Context> context_;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(DeviceInfo info, std::shared_ptr<const Context> context, ProgramLoader load)
      : info_(std::move(info)), context_(std::move(context)), load_(std::move(load)) {}

  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    const Context::Scope scope(*context_);
    Address address = 0;
    const auto try_allocate = [&](size_t most_freed) {
      freed_->free_above(most_freed);
      return context_->api().allocate(&address, std::max<size_t>(bytes, 1));
    };
    Result result = try_allocate(kMostFreedBytes);
    if (result == kOutOfMemory) result = try_allocate(0);
    if (result == kOutOfMemory) device_error("{} is out of memory: cannot allocate {} bytes", info_.id, bytes);
    context_->api().check(result, "allocate GPU memory");
    return std::make_shared<GpuMemory>(freed_, address, bytes);
  }

  std::shared_ptr<Memory> allocate_mapped(size_t bytes) override {
    const Context::Scope scope(*context_);
    void* start = nullptr;
    context_->api().check(context_->api().allocate_pinned(&start, bytes, kMappedToDevice), "allocate pinned memory");
    return std::make_shared<MappedMemory>(context_, start, bytes);
  }

  std::shared_ptr<Memory> borrow(std::span<const std::byte>) override { return nullptr; }
  std::unique_ptr<runtime::Program> load(const module::Code& code, const Target&) override { return load_(code); }

  void finish_freeing() override { freed_->free_above(0); }

 private:
  static constexpr size_t kMostFreedBytes = size_t{128} << 20;

  DeviceInfo info_;
  std::shared_ptr<const Context> context_;
  ProgramLoader load_;
  std::shared_ptr<FreedBlocks> freed_ = std::make_shared<FreedBlocks>(context_);
};

}  // namespace

std::shared_ptr<Device> create_device(DeviceInfo info, std::shared_ptr<const Context> context, ProgramLoader load) {
  return std::make_shared<GpuDevice>(std::move(info), std::move(context), std::move(load));
}

}  // namespace isorun::runtime::streams
