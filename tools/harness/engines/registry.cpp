#include "tools/harness/engines/registry.h"

#include <filesystem>

#include "base/error.h"
#include "base/os/program.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/engines/adapters.h"

namespace isorun::tools::harness {
namespace {

std::filesystem::path isorun_of(const EngineRegistry& registry) {
  if (registry.program.empty()) return os::program_path();
  return std::filesystem::absolute(registry.program);
}

std::string runtime_beside(const EngineRegistry& registry) { return isorun_of(registry).replace_filename("isorun-rt"); }

/// The shell replaces itself with the command, so that the command is the child that is watched.
CommandLine through_shell(const std::string& command, const std::vector<std::string>& arguments) {
  CommandLine line = {{"/bin/sh", "-c", format("exec env {} \"$@\"", command), "sh"}};
  line.words.insert(line.words.end(), arguments.begin(), arguments.end());
  return line;
}

}  // namespace

bool EngineRegistry::is_peer(const std::string& name) const {
  return name.find('/') != std::string::npos || commands.contains(name) || adapter_command(name);
}

EngineSpec EngineRegistry::find(const std::string& name) const {
  const size_t slash = name.find('/');
  const std::string engine = name.substr(0, slash);
  const std::string device = slash == std::string::npos ? "cpu" : name.substr(slash + 1);
  if (commands.contains(engine)) return {name, device, through_shell(commands.at(engine), {})};
  if (std::optional<CommandLine> adapter = adapter_command(engine)) return {name, device, std::move(*adapter)};
  if (slash != std::string::npos) {
    user_error("unknown engine \"{}\"; choose from {}, or say how to start its worker with --engine {}=COMMAND", engine,
               join(adapter_names(), ", "), engine);
  }
  const CommandLine own = {{isorun_of(*this), "worker"}};
  if (launcher.empty()) return {name, name, own};
  const std::string remote = runtime.empty() ? runtime_beside(*this) : runtime;
  return {name, name, through_shell(launcher, {remote, "worker"}), own};
}

EngineSpec EngineRegistry::find_runtime(const std::string& device) const {
  EngineSpec spec = find(device);
  spec.compiler.reset();
  if (launcher.empty() && is_file(runtime_beside(*this))) spec.worker = {{runtime_beside(*this), "worker"}};
  return spec;
}

EngineSpec EngineRegistry::find_compiler() const { return {"vm", "vm", {{isorun_of(*this), "worker"}}}; }

}  // namespace isorun::tools::harness
