#include "runtime/drivers/device_name.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace isorun::runtime {
namespace {

[[noreturn]] void refuse(std::string_view text) {
  std::vector<std::string_view> kinds;
  for (int kind = 0; kind < kDeviceKindCount; ++kind) kinds.push_back(to_string(static_cast<DeviceKind>(kind)));
  user_error("unknown device or target \"{}\"; write KIND[:INDEX][:PROFILE], where KIND is one of {}", text,
             join(kinds, ", "));
}

}  // namespace

DeviceName parse_device_name(std::string_view text) {
  const std::vector<std::string_view> parts = split_at(text, ":");
  const std::optional<DeviceKind> kind = parse_device_kind(parts[0]);
  if (!kind || std::ranges::count(parts, std::string_view()) > 0) refuse(text);

  DeviceName name = {*kind};
  size_t next = 1;
  if (next < parts.size() && parts[next].find_first_not_of("0123456789") == std::string_view::npos) {
    const std::string_view digits = parts[next++];
    if (std::from_chars(digits.data(), digits.data() + digits.size(), name.index).ec != std::errc()) refuse(text);
  }
  if (next < parts.size()) name.profile = parts[next++];
  if (next < parts.size()) refuse(text);
  return name;
}

std::string to_string(const DeviceName& name) {
  return format("{}:{}{}{}", to_string(name.kind), name.index, name.profile.empty() ? "" : ":", name.profile);
}

}  // namespace isorun::runtime
