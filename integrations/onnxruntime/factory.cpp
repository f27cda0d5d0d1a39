// The library's two entry points, and the devices that it offers.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "provider.h"

namespace isorun::ort {
namespace {

/// The key of each offered device's metadata that holds isorun's name for it.
constexpr char kDeviceKey[] = "device";

/// Offers the devices of one kind, since ONNX Runtime takes only eight from a factory.
class Factory : public OrtEpFactory {
 public:
  Factory(const std::string& kind, const nlohmann::json& devices, const OrtLogger* logger)
      : OrtEpFactory{}, logger_(logger) {
    for (const nlohmann::json& device : devices) {
      const std::string id = device.at("id");
      if (kind == "cpu" || !id.starts_with(kind + ":")) continue;
      const auto index = static_cast<uint32_t>(std::stoul(id.substr(kind.size() + 1)));
      memories_.push_back(std::make_unique<DeviceMemory>(kind, index, logger));
      // ONNX Runtime finds GPUs in /sys, which a container may not show, so its list is not used.
      Ort::KeyValuePairs metadata;
      metadata.Add("Description", device.at("name").get<std::string>().c_str());
      OrtHardwareDevice* made = nullptr;
      Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(
          OrtHardwareDeviceType_GPU, Ort::ConstMemoryInfo(memories_.back()->info()).GetVendorId(), index,
          device.at("vendor").get<std::string>().c_str(), metadata, &made));
      hardware_.emplace_back(made, Ort::GetEpApi().ReleaseHardwareDevice);
    }
    fill_table();
  }

  bool has_gpus() const { return !memories_.empty(); }

 private:
  void fill_table() {
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "isorun"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return isorun_version(); };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found, size_t found_count,
                             OrtEpDevice** offers, size_t room, size_t* count) noexcept {
      return attempt([&] { *count = static_cast<Factory*>(self)->offer({found, found_count}, {offers, room}); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, const OrtKeyValuePairs* const*,
                  size_t count, const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
      return attempt([&] {
        if (count != 1) refuse("a session of isorun runs on one device; add the provider for just one");
        const Factory& factory = *static_cast<Factory*>(self);
        *provider = new Provider(options, factory.memory_of(devices[0]), logger, factory.logger_);
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return attempt([&] { *allocator = static_cast<Factory*>(self)->memory_of(info); });
    };
    // Tensors may outlive their session, so the allocators last as long as the factory.
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      const Factory& factory = *static_cast<Factory*>(self);
      return attempt([&] { *transfer = factory.has_gpus() ? new_data_transfer(factory.memories_) : nullptr; });
    };
  }

  Ort::EpDevice make_offer(Ort::ConstHardwareDevice hardware, const std::string& device) {
    Ort::KeyValuePairs metadata;
    metadata.Add(kDeviceKey, device.c_str());
    return {*this, hardware, metadata.GetConst()};
  }

  size_t offer(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> offers) {
    std::vector<Ort::EpDevice> made;
    for (size_t i = 0; i < memories_.size(); ++i) {
      made.push_back(make_offer(Ort::ConstHardwareDevice(hardware_[i].get()), memories_[i]->device()));
      Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(made.back(), memories_[i]->info()));
    }
    const auto cpu = std::ranges::find(found, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
    if (!has_gpus() && cpu != found.end()) made.push_back(make_offer(Ort::ConstHardwareDevice(*cpu), "cpu"));
    const size_t count = std::min(made.size(), offers.size());
    for (size_t i = 0; i < count; ++i) offers[i] = made[i].release();
    return count;
  }

  // These two give null for the CPU's.

  DeviceMemory* memory_of(const OrtHardwareDevice* hardware) const {
    for (size_t i = 0; i < memories_.size(); ++i) {
      if (hardware_[i].get() == hardware) return memories_[i].get();
    }
    return nullptr;
  }

  DeviceMemory* memory_of(const OrtMemoryInfo* info) const {
    for (const std::unique_ptr<DeviceMemory>& memory : memories_) {
      if (info != nullptr && memory->holds(Ort::GetEpApi().MemoryInfo_GetMemoryDevice(info))) return memory.get();
    }
    return nullptr;
  }

  const OrtLogger* logger_;
  std::vector<std::unique_ptr<DeviceMemory>> memories_;
  std::vector<std::unique_ptr<OrtHardwareDevice, decltype(OrtEpApi::ReleaseHardwareDevice)>> hardware_;
};

/// The CPU's comes first, since a provider that is asked for by name gets the first device.
size_t create_factories(const OrtLogger* logger, std::span<OrtEpFactory*> factories) {
  const nlohmann::json devices = nlohmann::json::parse(devices_json()).at("devices");
  std::vector<std::unique_ptr<Factory>> made;
  for (const std::string kind : {"cpu", "cuda", "vulkan"}) {
    auto factory = std::make_unique<Factory>(kind, devices, logger);
    if (kind == "cpu" || factory->has_gpus()) made.push_back(std::move(factory));
  }
  const size_t count = std::min(made.size(), factories.size());
  for (size_t i = 0; i < count; ++i) factories[i] = made[i].release();
  return count;
}

}  // namespace
}  // namespace isorun::ort

extern "C" ISORUN_API OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger* logger,
                                                   OrtEpFactory** factories, size_t room, size_t* count) {
  using namespace isorun::ort;
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_FAIL, "isorun needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return attempt([&] { *count = create_factories(logger, {factories, room}); });
}

extern "C" ISORUN_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<isorun::ort::Factory*>(factory);
  return nullptr;
}
