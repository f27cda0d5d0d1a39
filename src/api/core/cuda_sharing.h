#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/cuda/api.h"

namespace isorun::api {

/// Orders a session's work against that of other libraries which use memory on the same NVIDIA GPU.
class CudaSharing {
 public:
  explicit CudaSharing(int index) : CudaSharing(runtime::cuda::Api(), index) {}

  /// Waits for the legacy default stream, after which the caller's inputs are ready.
  void wait_for_inputs() const;
  /// Makes `stream` wait for the end of a run.
  static void hold_back(void* stream, const runtime::Fence& fence);
  /// Keeps `memory` from being used again before the work that is now queued on any stream.
  void protect_from_reuse(runtime::Memory& memory) const noexcept;

 private:
  CudaSharing(const runtime::cuda::Api& api, int index);

  std::shared_ptr<const runtime::cuda::Context> context_;
};

}  // namespace isorun::api
