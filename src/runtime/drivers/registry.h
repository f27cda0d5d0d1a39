#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/device_name.h"

/// The drivers of this build, and the devices and targets that they offer.
namespace isorun::runtime {

/// What a driver found on this machine.
struct Backend {
  DeviceKind kind = DeviceKind::Cpu;
  std::vector<DeviceInfo> devices;
  /// Where there are no devices: why, and how to fix it.
  std::string problem;
  std::vector<std::string> profiles;
};

/// The kinds that this build has a driver for.
std::vector<DeviceKind> built_kinds();
Backend survey(DeviceKind kind);

/// The fastest real device of one of `kinds`: a GPU that code can be made for, else the CPU, else the VM. Throws a
/// DeviceError if there is none.
DeviceName best_device(std::span<const DeviceKind> kinds);
/// Likewise, of those that can run one of the module's executables. If none can, the one whose refusal to report.
DeviceName best_device(const module::Module& module);

/// KIND[:INDEX][:PROFILE], or "auto" for the best device: that for `module`, unless it is null.
DeviceName choose_device(std::string_view text, const module::Module* module = nullptr);

/// A line for each GPU that "auto" passes over because no code can be made for it, with the reason.
std::vector<std::string> passed_over_devices();

/// Throws a DeviceError if the device is missing. A profile must exist, and changes nothing.
std::shared_ptr<Device> open_device(const DeviceName& name, const DeviceOptions& options = {});

/// The named profile, which needs no device, or else what the device offers.
Target find_target(const DeviceName& name);

/// Of the module's first executable that the device can run. Throws if there is none, or the driver cannot tell.
std::vector<KernelStatistics> kernel_statistics(const DeviceName& name, const module::Module& module);

}  // namespace isorun::runtime
