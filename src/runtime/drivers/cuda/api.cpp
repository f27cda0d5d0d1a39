#include "runtime/drivers/cuda/api.h"

#include "base/error.h"
#include "runtime/device/shared_library.h"

namespace isorun::runtime::cuda {
namespace {

constexpr int kOldestVersion = 12000;

}  // namespace

Api::Api() : streams::Api{.name = "CUDA"} {
  const SharedLibrary library({"libcuda.so.1"}, "the cuda device needs an NVIDIA GPU and its driver, 525 or later");
  Result (*get_version)(int*) = nullptr;
  Result (*initialize)(unsigned) = nullptr;
  library.bind(error_string, "cuGetErrorString");
  library.bind(get_version, "cuDriverGetVersion");
  library.bind(initialize, "cuInit");
  check(initialize(0), "start the NVIDIA driver");
  check(get_version(&version), "read the NVIDIA driver's version");
  if (version < kOldestVersion) {
    device_error("the NVIDIA driver offers CUDA {}.{}, and 12.0 is needed; install driver 525 or later", version / 1000,
                 version % 1000 / 10);
  }

  library.bind(device_count, "cuDeviceGetCount");
  library.bind(device_get, "cuDeviceGet");
  library.bind(device_name, "cuDeviceGetName");
  library.bind(device_attribute, "cuDeviceGetAttribute");
  library.bind(device_memory, "cuDeviceTotalMem_v2");
  library.bind(context_retain, "cuDevicePrimaryCtxRetain");
  library.bind(context_release, "cuDevicePrimaryCtxRelease_v2");
  library.bind(context_current, "cuCtxGetCurrent");
  library.bind(context_push, "cuCtxPushCurrent_v2");
  library.bind(context_pop, "cuCtxPopCurrent_v2");
  library.bind(context_synchronize, "cuCtxSynchronize");
  context_record = reinterpret_cast<decltype(context_record)>(library.find("cuCtxRecordEvent"));
  library.bind(allocate, "cuMemAlloc_v2");
  library.bind(free, "cuMemFree_v2");
  library.bind(allocate_pinned, "cuMemHostAlloc");
  library.bind(free_pinned, "cuMemFreeHost");
  library.bind(copy_to_device, "cuMemcpyHtoDAsync_v2");
  library.bind(copy_to_host, "cuMemcpyDtoHAsync_v2");
  library.bind(copy_on_device, "cuMemcpyDtoDAsync_v2");
  library.bind(library_load, "cuLibraryLoadData");
  library.bind(library_module, "cuLibraryGetModule");
  library.bind(library_unload, "cuLibraryUnload");
  library.bind(module_load, "cuModuleLoadDataEx");
  library.bind(module_unload, "cuModuleUnload");
  library.bind(module_function, "cuModuleGetFunction");
  library.bind(function_set_attribute, "cuFuncSetAttribute");
  library.bind(encode_tiled, "cuTensorMapEncodeTiled");
  library.bind(encode_im2col, "cuTensorMapEncodeIm2col");
  library.bind(launch, "cuLaunchKernel");
  library.bind(stream_create, "cuStreamCreate");
  library.bind(stream_destroy, "cuStreamDestroy_v2");
  stream_identify = reinterpret_cast<decltype(stream_identify)>(library.find("cuStreamGetId"));
  library.bind(stream_synchronize, "cuStreamSynchronize");
  library.bind(event_create, "cuEventCreate");
  library.bind(event_destroy, "cuEventDestroy_v2");
  library.bind(event_record, "cuEventRecord");
  library.bind(event_query, "cuEventQuery");
  library.bind(event_synchronize, "cuEventSynchronize");
  library.bind(stream_wait, "cuStreamWaitEvent");
  library.bind(event_elapsed, "cuEventElapsedTime");
  library.bind(graph_create, "cuGraphCreate");
  library.bind(graph_destroy, "cuGraphDestroy");
  library.bind(graph_add_kernel, "cuGraphAddKernelNode_v2");
  library.bind(graph_add_event, "cuGraphAddEventRecordNode");
  graph_add_edges = reinterpret_cast<decltype(graph_add_edges)>(library.find("cuGraphAddDependencies_v2"));
  library.bind(graph_instantiate, "cuGraphInstantiateWithFlags");
  library.bind(exec_set_kernel, "cuGraphExecKernelNodeSetParams_v2");
  library.bind(exec_launch, "cuGraphLaunch");
  library.bind(exec_destroy, "cuGraphExecDestroy");
}

int Api::attribute(DeviceAttribute which, int device) const {
  int value = 0;
  check(device_attribute(&value, which, device), "query the GPU");
  return value;
}

Context::Context(const Api& api, int device) : api_(api), device_(device) {
  api_.check(api_.context_retain(&handle_, device), "open the GPU");
}

int Context::enter() const noexcept {
  ContextHandle current = nullptr;
  if (api_.context_current(&current) == streams::kSuccess && current == handle_) return kNothingToRestore;
  return api_.context_push(handle_) == streams::kSuccess ? 0 : kNothingToRestore;
}

void Context::leave(int) const noexcept {
  ContextHandle popped = nullptr;
  api_.context_pop(&popped);
}

}  // namespace isorun::runtime::cuda
