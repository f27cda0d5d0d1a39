// A stand-in for NVIDIA's driver, so that the host's side of the cuda device runs with no GPU. It shows an H100 and
// then a GPU that is too old, keeps device memory on the heap, runs no kernel, and counts what it is asked to do.
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

struct Counts {
  int recordings = 0;
  int updates = 0;
  int launches = 0;
  int allocations = 0;
  int waits = 0;
  int context_switches = 0;
  int events = 0;
  int stream_orderings = 0;
  int unloaded_libraries = 0;
  int unloaded_modules = 0;
};

Counts counts;
thread_local int context_depth = 0;

int give_handle(void** handle) {
  *handle = &counts;
  return 0;
}

int count(int& counter) {
  ++counter;
  return 0;
}

/// A small block starts as zeros, so that a size which the host reads back is a possible one.
int allocate(void** address, size_t bytes) {
  if (posix_memalign(address, 256, bytes) != 0) return 2;
  if (bytes <= 1 << 16) std::memset(*address, 0, bytes);
  return 0;
}

int copy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int give(int* place, int value) {
  *place = value;
  return 0;
}

int release(void* address) {
  std::free(address);
  return 0;
}

}  // namespace

extern "C" {

const Counts* stand_in_counts() { return &counts; }

int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* devices) { return give(devices, 2); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name) { return copy(name, "stand-in", sizeof "stand-in"); }

int cuDeviceTotalMem_v2(size_t* bytes) {
  *bytes = size_t{80} << 30;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: return give(value, 132);
    case 38: return give(value, 50 << 20);
    case 75: return give(value, device == 0 ? 9 : 6);
    case 97: return give(value, 227 << 10);
    default: return give(value, 0);
  }
}

int cuMemAlloc_v2(void** address, size_t bytes) { return count(counts.allocations) + allocate(address, bytes); }
int cuMemHostAlloc(void** address, size_t bytes) { return allocate(address, bytes); }
int cuMemFree_v2(void* address) { return count(counts.waits) + release(address); }
int cuMemFreeHost(void* address) { return release(address); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes) { return copy(to, from, bytes); }

int cuDevicePrimaryCtxRetain(void** context) { return give_handle(context); }
// With STAND_IN_NO_LIBRARIES set, code loads only as a module.
int cuLibraryLoadData(void** library) {
  return std::getenv("STAND_IN_NO_LIBRARIES") != nullptr ? 209 : give_handle(library);
}
int cuLibraryGetModule(void** module) { return give_handle(module); }
int cuLibraryUnload() { return count(counts.unloaded_libraries); }
int cuModuleLoadDataEx(void** module) { return give_handle(module); }
int cuModuleGetFunction(void** function) { return give_handle(function); }
int cuStreamCreate(void** stream) { return give_handle(stream); }
int cuEventCreate(void** event) { return count(counts.events) + give_handle(event); }
int cuGraphCreate(void** graph) { return give_handle(graph); }
int cuGraphAddKernelNode_v2(void** node) { return give_handle(node); }
int cuGraphInstantiateWithFlags(void** exec) { return count(counts.recordings) + give_handle(exec); }
int cuGraphExecKernelNodeSetParams_v2() { return count(counts.updates); }
int cuGraphLaunch() { return count(counts.launches); }

int cuCtxPushCurrent_v2() { return count(counts.context_switches) + count(context_depth); }
int cuCtxPopCurrent_v2() { return give(&context_depth, context_depth - 1); }

int cuCtxGetCurrent(void** context) {
  *context = context_depth > 0 ? &counts : nullptr;
  return 0;
}

int cuStreamGetId(const void* stream, unsigned long long* number) {
  *number = reinterpret_cast<uintptr_t>(stream);
  return 0;
}

int cuInit() { return 0; }
int cuGetErrorString() { return 0; }
int cuDevicePrimaryCtxRelease_v2() { return 0; }
int cuCtxSynchronize() { return count(counts.waits); }
int cuModuleUnload() { return count(counts.unloaded_modules); }
int cuFuncSetAttribute() { return 0; }
int cuLaunchKernel() { return 0; }
int cuTensorMapEncodeTiled() { return 0; }
int cuTensorMapEncodeIm2col() { return 0; }
int cuStreamDestroy_v2() { return 0; }
int cuStreamSynchronize() { return count(counts.waits); }
int cuStreamWaitEvent() { return count(counts.stream_orderings); }
int cuCtxRecordEvent() { return 0; }
int cuEventRecord() { return 0; }
// With STAND_IN_BUSY set, an event passes only when it is waited for.
int cuEventQuery() { return std::getenv("STAND_IN_BUSY") != nullptr ? 600 : 0; }
int cuEventSynchronize() { return 0; }
int cuEventDestroy_v2() { return 0; }
int cuEventElapsedTime() { return 0; }
int cuGraphDestroy() { return 0; }
int cuGraphAddEventRecordNode() { return 0; }
int cuGraphAddDependencies_v2() { return 0; }
int cuGraphExecDestroy() { return 0; }
}
