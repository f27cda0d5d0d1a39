#pragma once

#include "runtime/drivers/cuda/api.h"

namespace isorun::api {

/// Orders a session's work against that of other libraries which use memory on the same NVIDIA GPU.
class CudaSharing {
 public:
  explicit CudaSharing(int index) : CudaSharing(runtime::cuda::Api(), index) {}

  /// Waits for the legacy default stream, after which the caller's inputs are ready.
  void wait_for_inputs() const;
  /// Waits for every stream, after which an output's memory may be used again.
  void wait_for_readers() const noexcept;

 private:
  CudaSharing(const runtime::cuda::Api& api, int index);

  runtime::cuda::Context context_;
};

}  // namespace isorun::api
