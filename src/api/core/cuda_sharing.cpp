#include "api/core/cuda_sharing.h"

namespace isorun::api {
namespace {

namespace cuda = runtime::cuda;

/// CU_STREAM_LEGACY.
constexpr uintptr_t kLegacyStream = 1;

int device_at(const cuda::Api& api, int index) {
  int device = 0;
  api.check(api.device_get(&device, index), "find the GPU");
  return device;
}

}  // namespace

CudaSharing::CudaSharing(const cuda::Api& api, int index) : context_(api, device_at(api, index)) {}

void CudaSharing::wait_for_inputs() const {
  const cuda::Context::Scope scope(context_);
  const cuda::Api& api = context_.api();
  api.check(api.stream_synchronize(reinterpret_cast<cuda::Stream>(kLegacyStream)), "wait for the inputs");
}

void CudaSharing::wait_for_readers() const noexcept {
  const cuda::Context::Scope scope(context_);
  // A failure here leaves the context broken, which the next run reports.
  context_.api().context_synchronize();
}

}  // namespace isorun::api
