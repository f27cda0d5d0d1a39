#pragma once

#include "runtime/drivers/registry.h"

/// A machine's devices as JSON, so that another machine can compile for them.
namespace isorun::runtime {

std::string inventory_to_json(std::span<const Backend> backends);

/// The targets in such JSON: that of the device called `id`, or with "" those of the CPUs and GPUs.
std::vector<Target> targets_from_json(std::string_view json, std::string_view id = "");

/// The targets that a command line names: KIND[:INDEX][:PROFILE], "auto", FILE.json or FILE.json#DEVICE.
std::vector<Target> resolve_targets(const std::string& text);

/// Those of all the `texts`, each once.
std::vector<Target> distinct_targets(std::span<const std::string> texts);

}  // namespace isorun::runtime
