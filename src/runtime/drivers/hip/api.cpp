#include "runtime/drivers/hip/api.h"

#include "base/error.h"
#include "runtime/device/shared_library.h"

namespace isorun::runtime::hip {

Api::Api() : streams::Api{.name = "HIP"} {
  // ROCm does not always put its folder on the search path. Version 5 is opened only to say that it is too old.
  const SharedLibrary library({"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so.7",
                               "/opt/rocm/lib/libamdhip64.so.6", "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so.5"},
                              "the hip device needs an AMD GPU and the HIP runtime of ROCm 6 or 7");
  constexpr const char* kProperties = "hipGetDevicePropertiesR0600";
  if (library.find(kProperties) == nullptr) {
    device_error("libamdhip64 is older than ROCm 6; install ROCm 6 or 7, or use the vulkan device");
  }

  library.bind(error_string, "hipDrvGetErrorString");
  library.bind(runtime_version, "hipRuntimeGetVersion");
  library.bind(device_count, "hipGetDeviceCount");
  library.bind(device_properties, kProperties);
  library.bind(get_device, "hipGetDevice");
  library.bind(set_device, "hipSetDevice");
  library.bind(allocate, "hipMalloc");
  library.bind(free, "hipFree");
  library.bind(allocate_pinned, "hipHostMalloc");
  library.bind(free_pinned, "hipHostFree");
  library.bind(copy_to_device, "hipMemcpyHtoDAsync");
  library.bind(copy_to_host, "hipMemcpyDtoHAsync");
  library.bind(copy_on_device, "hipMemcpyDtoDAsync");
  library.bind(module_load, "hipModuleLoadData");
  library.bind(module_unload, "hipModuleUnload");
  library.bind(module_function, "hipModuleGetFunction");
  library.bind(launch, "hipModuleLaunchKernel");
  library.bind(stream_create, "hipStreamCreateWithFlags");
  library.bind(stream_destroy, "hipStreamDestroy");
  library.bind(stream_synchronize, "hipStreamSynchronize");
  library.bind(event_create, "hipEventCreateWithFlags");
  library.bind(event_destroy, "hipEventDestroy");
  library.bind(event_record, "hipEventRecord");
  library.bind(event_query, "hipEventQuery");
  library.bind(event_synchronize, "hipEventSynchronize");
  library.bind(stream_wait, "hipStreamWaitEvent");
  library.bind(event_elapsed, "hipEventElapsedTime");
}

int Context::enter() const noexcept {
  int previous = kNothingToRestore;
  if (api_.get_device(&previous) == streams::kSuccess && previous == device_) return kNothingToRestore;
  api_.set_device(device_);
  return previous;
}

}  // namespace isorun::runtime::hip
