#pragma once

#include <optional>

#include "format/target/target.h"

namespace isorun::runtime {

/// KIND[:INDEX][:PROFILE], which names both devices and targets.
struct DeviceName {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;
  /// "" for what the device itself offers.
  std::string profile;

  bool operator==(const DeviceName&) const = default;
};

/// Throws a UserError that gives the grammar.
DeviceName parse_device_name(std::string_view text);

std::string to_string(const DeviceName& name);

}  // namespace isorun::runtime
