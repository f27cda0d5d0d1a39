#include "runtime/drivers/registry.h"

#include <algorithm>

#include "base/error.h"
#include "base/function_ref.h"
#include "built_drivers.h"
#include "format/target/compatibility.h"
#include "format/target/profiles.h"

namespace isorun::runtime {
namespace {

struct Entry {
  std::string_view kind;
  Driver (*driver)();
};

std::optional<Entry> find_entry(DeviceKind kind) {
#define ISORUN_ENTRY(name) {#name, name##_driver},
  for (const Entry& entry : std::initializer_list<Entry>{ISORUN_FOR_EACH_DRIVER(ISORUN_ENTRY)}) {
    if (entry.kind == to_string(kind)) return entry;
  }
#undef ISORUN_ENTRY
  return std::nullopt;
}

Entry require_entry(DeviceKind kind) {
  const std::optional<Entry> entry = find_entry(kind);
  if (!entry) device_error("this build of isorun has no {} driver", to_string(kind));
  return *entry;
}

DeviceInfo require_device(const DeviceName& name) {
  const Backend backend = survey(name.kind);
  if (backend.devices.empty()) {
    device_error("device {} is not available: {}\n`isorun devices` lists those that are", to_string(name.kind),
                 backend.problem);
  }
  if (name.index >= std::ssize(backend.devices)) {
    device_error(
        "there is no device {}:{}; this machine has {}", to_string(name.kind), name.index,
        join(backend.devices, ", ", [](const DeviceInfo& info) { return format("{} ({})", info.id, info.name); }));
  }
  return backend.devices[name.index];
}

std::optional<DeviceName> first_real_device(std::span<const DeviceKind> kinds,
                                            FunctionRef<bool(const DeviceInfo&)> suits) {
  using enum DeviceKind;
  for (const DeviceKind kind : {Cuda, Hip, Metal, Vulkan, Cpu, Vm}) {
    if (std::ranges::find(kinds, kind) == kinds.end()) continue;
    const std::vector<DeviceInfo> devices = survey(kind).devices;
    const auto real = std::ranges::find_if(
        devices, [&](const DeviceInfo& info) { return (!info.software || kind == Vm) && suits(info); });
    if (real != devices.end()) return DeviceName{kind, static_cast<int>(real - devices.begin())};
  }
  return std::nullopt;
}

const module::Executable* code_for(const Target& device, const module::Module& module) {
  const auto found = std::ranges::find_if(module.executables, [&](const module::Executable& executable) {
    return executable.target.kind == device.kind && why_not_runnable(executable.target, device).empty();
  });
  return found == module.executables.end() ? nullptr : &*found;
}

}  // namespace

std::vector<DeviceKind> built_kinds() {
  std::vector<DeviceKind> kinds;
  for (int kind = 0; kind < kDeviceKindCount; ++kind) {
    if (find_entry(static_cast<DeviceKind>(kind))) kinds.push_back(static_cast<DeviceKind>(kind));
  }
  return kinds;
}

Backend survey(DeviceKind kind) {
  Backend backend = {kind};
  try {
    for (const Target& target : profiles_of(kind)) backend.profiles.push_back(target.name);
    backend.devices = require_entry(kind).driver().enumerate();
    if (backend.devices.empty()) backend.problem = "the driver found no device";
  } catch (const DeviceError& error) {
    backend.problem = error.what();
  }
  return backend;
}

DeviceName best_device(std::span<const DeviceKind> kinds) {
  if (const auto name =
          first_real_device(kinds, [](const DeviceInfo& info) { return why_not_compilable(info.target).empty(); }))
    return *name;
  device_error("this machine has no real device of these kinds: {}; choose another with -d",
               join(kinds, ", ", [](DeviceKind kind) { return to_string(kind); }));
}

DeviceName best_device(const module::Module& module) {
  std::vector<DeviceKind> kinds;
  for (const module::Executable& executable : module.executables) kinds.push_back(executable.target.kind);
  const auto has_code = [&](const DeviceInfo& info) { return code_for(info.target, module) != nullptr; };
  const std::optional<DeviceName> name = first_real_device(kinds, has_code);
  return name ? *name : best_device(kinds);
}

DeviceName choose_device(std::string_view text, const module::Module* module) {
  if (text != "auto") return parse_device_name(text);
  return module != nullptr ? best_device(*module) : best_device(built_kinds());
}

std::vector<std::string> passed_over_devices() {
  std::vector<std::string> lines;
  first_real_device(built_kinds(), [&](const DeviceInfo& info) {
    const std::string reason = why_not_compilable(info.target);
    if (!reason.empty()) lines.push_back(format("auto passes over {} ({}): {}", info.id, info.name, reason));
    return reason.empty();
  });
  return lines;
}

std::shared_ptr<Device> open_device(const DeviceName& name, const DeviceOptions& options) {
  if (!name.profile.empty()) find_target(name);
  require_device(name);
  return require_entry(name.kind).driver().open(name.index, options);
}

Target find_target(const DeviceName& name) {
  return name.profile.empty() ? require_device(name).target : find_profile(name.kind, name.profile);
}

std::vector<KernelStatistics> kernel_statistics(const DeviceName& name, const module::Module& module) {
  const auto statistics = require_entry(name.kind).driver().statistics;
  if (statistics == nullptr) user_error("only vulkan devices give statistics of kernels");
  const DeviceInfo info = require_device(name);
  const module::Executable* executable = code_for(info.target, module);
  if (executable == nullptr) user_error("there is no code that {} ({}) can run; compile for it", info.id, info.name);
  return statistics(name.index, executable->code, executable->target);
}

}  // namespace isorun::runtime
