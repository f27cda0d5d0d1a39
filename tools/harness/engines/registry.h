#pragma once

#include <map>
#include <optional>

#include "tools/harness/engines/process.h"

namespace isorun::tools::harness {

/// How to reach one engine on one device.
struct EngineSpec {
  /// As the user wrote it: "cuda:1", "iree/vulkan".
  std::string name;
  /// What the worker is asked to open.
  std::string device;
  CommandLine worker;
  /// If set, `worker` takes only modules, and this worker compiles them.
  std::optional<CommandLine> compiler;
};

/// The engines that names can stand for.
struct EngineRegistry {
  /// If not "", a shell command that isorun's devices are reached through.
  std::string launcher;
  /// isorun-rt, as the launcher finds it; "" for the one beside `program`.
  std::string runtime;
  /// The shell commands that start the workers of further engines.
  std::map<std::string, std::string> commands;
  /// The isorun whose devices are meant; "" for this program.
  std::string program;

  /// Whether `name` is ENGINE[/DEVICE], as against a device of isorun's.
  bool is_peer(const std::string& name) const;
  /// A name that is no ENGINE[/DEVICE] is taken as a device of isorun's, and left for its worker to judge.
  EngineSpec find(const std::string& name) const;
  /// One of isorun's devices, through isorun-rt if there is one, so that the worker holds no compiler.
  EngineSpec find_runtime(const std::string& device) const;
  /// A worker of isorun's on this machine, which needs no device.
  EngineSpec find_compiler() const;
};

}  // namespace isorun::tools::harness
