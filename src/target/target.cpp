#include "target/target.h"

#include <algorithm>
#include <array>

#include "base/format.h"

namespace isorun {

std::string_view to_string(DeviceKind kind) {
  constexpr std::array<std::string_view, 7> kNames = {"cpu", "vm", "vulkan", "cuda", "hip", "metal", "sim"};
  return kNames.at(static_cast<size_t>(kind));
}

bool Target::has(std::string_view feature) const { return std::ranges::find(features, feature) != features.end(); }

std::string to_string(const Target& target) {
  return format("{}{}{}", to_string(target.kind), target.name.empty() ? "" : ":", target.name);
}

}  // namespace isorun
