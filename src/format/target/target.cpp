#include "format/target/target.h"

#include <algorithm>
#include <array>

#include "base/format.h"

namespace isorun {

std::string_view to_string(DeviceKind kind) {
  constexpr std::array<std::string_view, 7> kNames = {"cpu", "vm", "vulkan", "cuda", "hip", "metal", "sim"};
  return kNames.at(static_cast<size_t>(kind));
}

std::optional<DeviceKind> parse_device_kind(std::string_view name) {
  for (int kind = 0; kind < kDeviceKindCount; ++kind) {
    if (to_string(static_cast<DeviceKind>(kind)) == name) return static_cast<DeviceKind>(kind);
  }
  return std::nullopt;
}

bool computes_in_process(DeviceKind kind) {
  return kind == DeviceKind::Cpu || kind == DeviceKind::Vm || kind == DeviceKind::Sim;
}

bool Target::has(std::string_view feature) const { return std::ranges::find(features, feature) != features.end(); }

std::string to_string(const Target& target) {
  return format("{}{}{}", to_string(target.kind), target.name.empty() ? "" : ":", target.name);
}

}  // namespace isorun
