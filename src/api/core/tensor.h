#pragma once

#include <isorun/isorun.h>

#include <atomic>

#include "api/core/cuda_sharing.h"
#include "runtime/session/session.h"

namespace isorun::api {

/// What a session's handle and its outputs on the device keep alive.
struct Engine {
  runtime::Session session;
  /// Set on an NVIDIA GPU.
  std::unique_ptr<CudaSharing> cuda;
};

isorun_type public_type(DType type, bool is_text);

}  // namespace isorun::api

struct isorun_tensor {
  ~isorun_tensor();

  /// A DeviceTensor in the caller's CUDA memory has no Device.
  isorun::runtime::Tensor value;
  std::string device = "cpu";
  /// Set for an output on a device.
  std::shared_ptr<isorun::api::Engine> engine;
  mutable std::atomic<bool> is_address_taken = false;
};
