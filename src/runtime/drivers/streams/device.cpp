#include "runtime/drivers/streams/device.h"

#include <algorithm>

#include "base/error.h"

namespace isorun::runtime::streams {
namespace {

class GpuMemory final : public Memory {
 public:
  GpuMemory(std::shared_ptr<const Context> context, Address address, size_t size)
      : Memory(address, size, nullptr), context_(std::move(context)) {}

  ~GpuMemory() override {
    const Context::Scope scope(*context_);
    context_->api().free(address());
  }

 private:
  std::shared_ptr<const Context> context_;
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
  GpuDevice(DeviceInfo info, std::shared_ptr<const Context> context, QueueFactory create_queue)
      : info_(std::move(info)), context_(std::move(context)), create_queue_(std::move(create_queue)) {}

  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    const Context::Scope scope(*context_);
    Address address = 0;
    const Result result = context_->api().allocate(&address, std::max<size_t>(bytes, 1));
    if (result == kOutOfMemory) device_error("{} is out of memory: cannot allocate {} bytes", info_.id, bytes);
    context_->api().check(result, "allocate GPU memory");
    return std::make_shared<GpuMemory>(context_, address, bytes);
  }

  std::shared_ptr<Memory> allocate_mapped(size_t bytes) override {
    const Context::Scope scope(*context_);
    void* start = nullptr;
    context_->api().check(context_->api().allocate_pinned(&start, bytes, kMappedToDevice), "allocate pinned memory");
    return std::make_shared<MappedMemory>(context_, start, bytes);
  }

  std::shared_ptr<Memory> borrow(std::span<const std::byte>) override { return nullptr; }
  std::unique_ptr<Queue> load(const module::Code& code, const Target&) override { return create_queue_(code); }

 private:
  DeviceInfo info_;
  std::shared_ptr<const Context> context_;
  QueueFactory create_queue_;
};

}  // namespace

std::shared_ptr<Device> create_device(DeviceInfo info, std::shared_ptr<const Context> context,
                                      QueueFactory create_queue) {
  return std::make_shared<GpuDevice>(std::move(info), std::move(context), std::move(create_queue));
}

}  // namespace isorun::runtime::streams
