#pragma once

#include "runtime/device/host_device.h"

namespace isorun::runtime {

/// Acts as a GPU does where `remote` is set: it borrows nothing, and runs launches only when it has to. Its one kernel
/// adds 1 to as many I32 elements as there are groups, from its first buffer to its second.
class FakeDevice : public HostDevice {
 public:
  explicit FakeDevice(bool remote, DeviceKind kind = DeviceKind::Cpu)
      : HostDevice({.id = "cpu:0", .memory_bytes = 1 << 30, .target = {.kind = kind}}, {1}), remote_(remote) {}

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    ++allocations;
    return HostDevice::allocate(bytes);
  }

  std::shared_ptr<Memory> borrow(std::span<const std::byte> bytes) override {
    return remote_ ? nullptr : HostDevice::borrow(bytes);
  }

  std::unique_ptr<Program> load(const module::Code&, const Target&) override {
    return std::make_unique<FakeProgram>(*this);
  }

  std::vector<Batch> batches;
  int allocations = 0;
  int copies = 0;
  int uploads = 0;

 private:
  class LazyQueue : public HostQueue {
   public:
    explicit LazyQueue(FakeDevice& device) : HostQueue(1), device_(device) {}

    void submit(const Batch& batch) override {
      device_.batches.push_back(batch);
      pending_.push_back(batch);
      if (!device_.remote_) wait();
    }

    void upload(std::span<const std::byte> source, const Range& destination) override {
      ++device_.uploads;
      wait();
      HostQueue::upload(source, destination);
    }

    void download(const Range& source, std::span<std::byte> destination) override {
      wait();
      HostQueue::download(source, destination);
    }

    void copy(const Range& source, const Range& destination) override {
      ++device_.copies;
      wait();
      HostQueue::copy(source, destination);
    }

    void wait() override {
      for (const Batch& batch : pending_) HostQueue::submit(batch);
      pending_.clear();
    }

   private:
    void run(const Batch& batch, const Dispatch& dispatch) override {
      const auto* in = reinterpret_cast<const int32_t*>(host_address(batch.buffers[dispatch.first_buffer]));
      auto* out = reinterpret_cast<int32_t*>(host_address(batch.buffers[dispatch.first_buffer + 1]));
      for (int64_t i = 0; i < dispatch.groups; ++i) out[i] = in[i] + 1;
    }

    FakeDevice& device_;
    std::vector<Batch> pending_;
  };

  class FakeProgram : public Program {
   public:
    explicit FakeProgram(FakeDevice& device) : device_(device) {}
    std::unique_ptr<Queue> create_queue() override { return std::make_unique<LazyQueue>(device_); }

   private:
    FakeDevice& device_;
  };

  bool remote_;
};

}  // namespace isorun::runtime
