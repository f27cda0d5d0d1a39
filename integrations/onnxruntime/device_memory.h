#pragma once

#include <map>
#include <mutex>
#include <span>

#include "tensors.h"

namespace isorun::ort {

/// The memory of one GPU, as an allocator of ONNX Runtime's. Any thread may use it.
class DeviceMemory : public OrtAllocator {
 public:
  /// `kind` is "cuda" or "vulkan".
  DeviceMemory(const std::string& kind, uint32_t index, const OrtLogger* logger);

  const std::string& device() const { return device_; }
  const OrtMemoryInfo* info() const { return info_; }
  bool holds(const OrtMemoryDevice* place) const;

  /// For elements in this memory or the host's. On CUDA they may be another library's.
  Tensor wrap(const Elements& elements);
  /// Copies after the work of `stream`, which may be null, and waits for that.
  void copy(std::span<const Tensor> sources, std::span<const Tensor> destinations, void* stream);

  /// ONNX Runtime copies each input to the GPU, and waits, before it calls a kernel. A run does better by itself. So
  /// while this is on, this thread's copies from the host are only noted, and `wrap` gives the host's elements in place
  /// of the copy. Those must last until then, and nothing else may read the copy.
  static void put_off_uploads(bool is_on);
  /// Gives false if the copy must be made.
  bool put_off(const Elements& from, const Elements& to);

 private:
  void* allocate(size_t size) noexcept;
  void release(void* address);
  isorun_session* session();

  const std::string device_;
  const bool is_cuda_;
  const Ort::MemoryInfo info_;
  const OrtLogger* logger_;

  std::mutex mutex_;
  /// It runs nothing, and only allocates and copies. The GPU is not opened until it is needed.
  std::optional<Session> session_;
  /// By address.
  std::map<uintptr_t, Tensor> blocks_;
  /// For each block whose upload has been put off, where its elements are.
  std::map<uintptr_t, const void*> on_host_;
  /// Vulkan's memory need have no address, so each block gets one that is made up, and that the host cannot have.
  uintptr_t next_address_ = uintptr_t{1} << 60;
};

/// Copies between the host and any of `memories`, which must outlive it. ONNX Runtime releases it.
OrtDataTransferImpl* new_data_transfer(std::span<const std::unique_ptr<DeviceMemory>> memories);

}  // namespace isorun::ort
