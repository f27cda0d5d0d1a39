// A stand-in for HIP, so that the host's side of the hip device runs with no GPU. It shows three GPUs, keeps device
// memory on the heap, refuses a handle of a GPU that is not current, and leaves launches to a hook.
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <forward_list>
#include <string>

namespace {

constexpr int kOutOfMemory = 2;
constexpr int kNoDevice = 100;
constexpr int kInvalidHandle = 400;

struct Gpu {
  const char* architecture;
  int multiprocessors;
};

constexpr std::array<Gpu, 3> kGpus = {{{"gfx1036", 1}, {"gfx942:sramecc+:xnack-", 228}, {"gfx1100", 42}}};
constexpr size_t kMemoryBytes = size_t{1} << 30;

thread_local int current = 0;
std::atomic<int> live_objects = 0;

struct Handle;

struct Function {
  const Handle* module;
  std::string name;
};

/// A stream, an event or a module.
struct Handle {
  int device = current;
  const void* image = nullptr;
  std::forward_list<Function> functions;
};

int check(const Handle* handle) { return handle->device == current ? 0 : kInvalidHandle; }

int create(Handle** handle, const void* image = nullptr) {
  *handle = new Handle{.image = image};
  ++live_objects;
  return 0;
}

int destroy(Handle* handle) {
  live_objects -= check(handle) == 0 ? 1 : 0;
  delete handle;
  return 0;
}

int allocate(void** address, size_t bytes) {
  if (bytes > kMemoryBytes || posix_memalign(address, 256, bytes) != 0) return kOutOfMemory;
  ++live_objects;
  return 0;
}

int release(void* address) {
  std::free(address);
  --live_objects;
  return 0;
}

int transfer(void* to, const void* from, size_t bytes, const Handle* stream) {
  std::memcpy(to, from, bytes);
  return check(stream);
}

template <typename Value>
int put(void* place, Value value) {
  std::memcpy(place, &value, sizeof value);
  return 0;
}

}  // namespace

extern "C" {

/// Called for each launch, if it is set.
int (*stand_in_hook)(const void* image, const char* name, unsigned groups, unsigned threads, unsigned shared_bytes,
                     void** arguments) = nullptr;

int stand_in_live_objects() { return live_objects; }

int hipDrvGetErrorString(int, const char** text) { return put(text, "the stand-in refuses"); }
int hipRuntimeGetVersion(int* version) { return put(version, 70'151'803); }
int hipGetDevice(int* device) { return put(device, current); }
int hipSetDevice(int device) { return put(&current, device); }

int hipGetDeviceCount(int* count) {
  const char* visible = std::getenv("HIP_VISIBLE_DEVICES");
  return visible != nullptr && std::strcmp(visible, "-1") == 0 ? kNoDevice : put<int>(count, kGpus.size());
}

/// The size and offsets are those of hipDeviceProp_tR0600.
int hipGetDevicePropertiesR0600(char* properties, int device) {
  const Gpu& gpu = kGpus.at(device);
  std::memset(properties, 0, 1472);
  std::memcpy(properties, "stand-in", sizeof "stand-in");
  put(properties + 288, kMemoryBytes);
  put(properties + 296, size_t{64} << 10);
  put(properties + 388, gpu.multiprocessors);
  put(properties + 616, 4 << 20);
  const char* replaced = device == 0 ? std::getenv("STAND_IN_FIRST_GPU") : nullptr;
  std::string_view(replaced != nullptr ? replaced : gpu.architecture).copy(properties + 1160, 255);
  return 0;
}

int hipMalloc(void** address, size_t bytes) { return allocate(address, bytes); }
int hipHostMalloc(void** address, size_t bytes) { return allocate(address, bytes); }
int hipFree(void* address) { return release(address); }
int hipHostFree(void* address) { return release(address); }
int hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, Handle* on) { return transfer(to, from, bytes, on); }
int hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, Handle* on) { return transfer(to, from, bytes, on); }
int hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, Handle* on) { return transfer(to, from, bytes, on); }

int hipModuleLoadData(Handle** module, const void* image) { return create(module, image); }
int hipModuleUnload(Handle* module) { return destroy(module); }

int hipModuleGetFunction(Function** function, Handle* module, const char* name) {
  *function = &module->functions.emplace_front(Function{module, name});
  return check(module);
}

int hipModuleLaunchKernel(Function* function, unsigned groups, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                          unsigned shared_bytes, Handle* stream, void** arguments) {
  if (check(stream) != 0 || check(function->module) != 0) return kInvalidHandle;
  if (stand_in_hook == nullptr) return 0;
  return stand_in_hook(function->module->image, function->name.c_str(), groups, threads, shared_bytes, arguments);
}

int hipStreamCreateWithFlags(Handle** stream) { return create(stream); }
int hipStreamDestroy(Handle* stream) { return destroy(stream); }
int hipStreamSynchronize(Handle* stream) { return check(stream); }
int hipEventCreateWithFlags(Handle** event) { return create(event); }
int hipEventDestroy(Handle* event) { return destroy(event); }
int hipEventRecord(Handle* event, Handle* stream) { return check(event) | check(stream); }
int hipEventQuery(Handle* event) { return check(event); }
int hipEventSynchronize(Handle* event) { return check(event); }
int hipStreamWaitEvent(Handle* stream, Handle* event) { return check(event) | check(stream); }
int hipEventElapsedTime(float* milliseconds) { return put(milliseconds, 1.25F); }
}
