#include "api/core/cuda_sharing.h"
#include "runtime/drivers/streams/fence.h"

namespace isorun::api {
namespace {

namespace cuda = runtime::cuda;

int device_at(const cuda::Api& api, int index) {
  int device = 0;
  api.check(api.device_get(&device, index), "find the GPU");
  return device;
}

}  // namespace

CudaSharing::CudaSharing(const cuda::Api& api, int index)
    : context_(std::make_shared<cuda::Context>(api, device_at(api, index))) {}

void CudaSharing::wait_for_inputs() const {
  const cuda::Context::Scope scope(*context_);
  const cuda::Api& api = context_->api();
  api.check(api.stream_synchronize(reinterpret_cast<cuda::Stream>(cuda::kLegacyStream)), "wait for the inputs");
}

void CudaSharing::hold_back(void* stream, const runtime::Fence& fence) {
  static_cast<const runtime::streams::EventFence&>(fence).hold_back(static_cast<cuda::Stream>(stream));
}

void CudaSharing::protect_from_reuse(runtime::Memory& memory) const noexcept {
  const cuda::Context::Scope scope(*context_);
  const cuda::Api& api = context_->api();
  try {
    if (api.context_record != nullptr) {
      auto fence = std::make_shared<runtime::streams::EventFence>(context_);
      api.check(api.context_record(context_->handle(), fence->event()), "record the queued work");
      return memory.set_foreign_work(std::move(fence));
    }
  } catch (const std::exception&) {
    // Waiting is safe too.
  }
  // A failure here leaves the context broken, which the next run reports.
  api.context_synchronize();
}

}  // namespace isorun::api
