#include "device_memory.h"

#include <algorithm>
#include <utility>

namespace isorun::ort {
namespace {

/// With NVIDIA's number, the memory is what ONNX Runtime's users call "cuda".
constexpr uint32_t kNvidia = 0x10DE;
/// A Vulkan address means nothing to other providers, so this is no vendor's number. It spells "isor".
constexpr uint32_t kVulkanMemory = 0x69736F72;
constexpr uintptr_t kPage = 4096;

thread_local bool puts_off_uploads = false;

std::vector<const isorun_tensor*> handles_of(std::span<const Tensor> tensors) {
  std::vector<const isorun_tensor*> handles;
  for (const Tensor& tensor : tensors) handles.push_back(tensor.get());
  return handles;
}

class DataTransfer : public OrtDataTransferImpl {
 public:
  explicit DataTransfer(std::span<const std::unique_ptr<DeviceMemory>> memories)
      : OrtDataTransferImpl{}, memories_(memories) {
    ort_version_supported = kApiVersion;
    Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<DataTransfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
      return static_cast<const DataTransfer*>(self)->memory_between(from, to) != nullptr;
    };
    CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     size_t count) noexcept {
      return attempt([&] { static_cast<DataTransfer*>(self)->copy(from, to, streams, count); });
    };
  }

 private:
  /// Null unless one side is in a memory, and the other is there too or on the host.
  DeviceMemory* memory_between(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
    for (const std::unique_ptr<DeviceMemory>& memory : memories_) {
      if (memory->holds(from) ? memory->holds(to) || is_host(to) : memory->holds(to) && is_host(from))
        return memory.get();
    }
    return nullptr;
  }

  /// The copies of one GPU and stream share a wait.
  void copy(const OrtValue** from, OrtValue** to, OrtSyncStream** streams, size_t count) const {
    struct Batch {
      std::vector<Tensor> sources;
      std::vector<Tensor> destinations;
    };
    std::map<std::pair<DeviceMemory*, void*>, Batch> batches;
    const auto place_of = Ort::GetEpApi().Value_GetMemoryDevice;
    for (size_t i = 0; i < count; ++i) {
      DeviceMemory* memory = memory_between(place_of(from[i]), place_of(to[i]));
      if (memory == nullptr) refuse("isorun cannot copy between these two devices; copy to the host first");
      const Elements source(from[i]);
      const Elements destination(to[i]);
      if (source.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) refuse("strings cannot be on " + memory->device());
      if (memory->put_off(source, destination)) continue;
      // Only another provider of the same session has streams.
      const bool has_stream = streams != nullptr && streams[i] != nullptr;
      Batch& batch = batches[{memory, has_stream ? Ort::GetApi().SyncStream_GetHandle(streams[i]) : nullptr}];
      batch.sources.push_back(memory->wrap(source.as_bytes()));
      batch.destinations.push_back(memory->wrap(destination.as_bytes()));
    }
    for (const auto& [way, batch] : batches) way.first->copy(batch.sources, batch.destinations, way.second);
  }

  std::span<const std::unique_ptr<DeviceMemory>> memories_;
};

}  // namespace

DeviceMemory::DeviceMemory(const std::string& kind, uint32_t index, const OrtLogger* logger)
    : OrtAllocator{},
      device_(kind + ":" + std::to_string(index)),
      is_cuda_(kind == "cuda"),
      info_(is_cuda_ ? "Cuda" : "IsorunVulkan", OrtMemoryInfoDeviceType_GPU, is_cuda_ ? kNvidia : kVulkanMemory, index,
            OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator),
      logger_(logger) {
  version = kApiVersion;
  Reserve = Alloc = [](OrtAllocator* self, size_t size) { return static_cast<DeviceMemory*>(self)->allocate(size); };
  Free = [](OrtAllocator* self, void* address) { static_cast<DeviceMemory*>(self)->release(address); };
  Info = [](const OrtAllocator* self) { return static_cast<const DeviceMemory*>(self)->info(); };
}

bool DeviceMemory::holds(const OrtMemoryDevice* place) const {
  return Ort::GetEpApi().MemoryDevice_AreEqual(place, Ort::GetEpApi().MemoryInfo_GetMemoryDevice(info_));
}

isorun_session* DeviceMemory::session() {
  constexpr std::string_view kIdentity =
      "module { func.func public @main(%x: tensor<i32>) -> tensor<i32> { return %x : tensor<i32> } }";
  const std::lock_guard lock(mutex_);
  if (!session_) {
    Options options;
    options.set_device(device_);
    session_.emplace(Model::from_bytes(kIdentity.data(), kIdentity.size()), options);
  }
  return session_->get();
}

void* DeviceMemory::allocate(size_t size) noexcept {
  if (size == 0) return nullptr;
  try {
    uint64_t address = 0;
    Tensor block(detail::make<isorun_tensor>(isorun_session_allocate, session(), size, &address));
    const std::lock_guard lock(mutex_);
    if (!is_cuda_) address = std::exchange(next_address_, next_address_ + (size / kPage + 1) * kPage);
    blocks_.emplace(address, std::move(block));
    return reinterpret_cast<void*>(address);
  } catch (const std::exception& error) {
    // An allocator has no other way to say why.
    log(logger_, ORT_LOGGING_LEVEL_ERROR, error.what());
    return nullptr;
  }
}

void DeviceMemory::release(void* address) {
  const std::lock_guard lock(mutex_);
  blocks_.erase(reinterpret_cast<uintptr_t>(address));
  on_host_.erase(reinterpret_cast<uintptr_t>(address));
}

void DeviceMemory::put_off_uploads(bool is_on) { puts_off_uploads = is_on; }

bool DeviceMemory::put_off(const Elements& from, const Elements& to) {
  if (!puts_off_uploads || !is_host(from.place) || from.size != to.size) return false;
  const std::lock_guard lock(mutex_);
  if (!blocks_.contains(to.address)) return false;
  on_host_[to.address] = reinterpret_cast<const void*>(from.address);
  return true;
}

Tensor DeviceMemory::wrap(const Elements& elements) {
  // ONNX Runtime leaves the result of its own MemcpyFromHost in host memory.
  if (elements.size == 0 || !holds(elements.place)) return wrap_host(elements);
  if (elements.address == 0) throw Error(ISORUN_DEVICE_FAILED, (device_ + " is out of memory").c_str());
  const isorun_type type = element_type(elements.type).value();
  const std::lock_guard lock(mutex_);
  if (const auto noted = on_host_.extract(elements.address))
    return Tensor::wrap(type, elements.shape, noted.mapped(), elements.size);
  // ONNX Runtime lays several tensors out in one block.
  if (const auto next = blocks_.upper_bound(elements.address); next != blocks_.begin()) {
    const auto& [start, block] = *std::prev(next);
    if (elements.address - start < block.byte_size()) {
      return Tensor(detail::make<isorun_tensor>(isorun_tensor_view, block.get(), elements.address - start, type,
                                                elements.shape.data(), elements.shape.size()));
    }
  }
  if (!is_cuda_) refuse("a tensor on " + device_ + " is not in memory that this provider has allocated");
  return Tensor::wrap(type, elements.shape, reinterpret_cast<const void*>(elements.address), elements.size,
                      device_.c_str());
}

void DeviceMemory::copy(std::span<const Tensor> sources, std::span<const Tensor> destinations, void* stream) {
  detail::check(isorun_session_copy(session(), handles_of(sources).data(), handles_of(destinations).data(),
                                    sources.size(), stream));
}

OrtDataTransferImpl* new_data_transfer(std::span<const std::unique_ptr<DeviceMemory>> memories) {
  return new DataTransfer(memories);
}

}  // namespace isorun::ort
