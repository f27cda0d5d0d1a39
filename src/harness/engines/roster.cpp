#include "harness/engines/roster.h"

#include <filesystem>

#include "base/error.h"
#include "harness/engines/adapters.h"

namespace isorun::harness {
namespace {

std::filesystem::path this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// The shell replaces itself with the command, so that the command is the child that is watched.
CommandLine through_shell(const std::string& command, const std::vector<std::string>& arguments) {
  CommandLine line = {{"/bin/sh", "-c", format("exec env {} \"$@\"", command), "sh"}};
  line.words.insert(line.words.end(), arguments.begin(), arguments.end());
  return line;
}

}  // namespace

EngineSpec Roster::find(const std::string& name) const {
  const size_t slash = name.find('/');
  const std::string engine = name.substr(0, slash);
  const std::string device = slash == std::string::npos ? "cpu" : name.substr(slash + 1);
  if (commands.contains(engine)) return {name, device, through_shell(commands.at(engine), {})};
  if (std::optional<CommandLine> adapter = adapter_command(engine)) return {name, device, std::move(*adapter)};
  if (slash != std::string::npos) {
    user_error("unknown engine \"{}\"; choose {}, or say how to start its worker with --engine {}=COMMAND", engine,
               join(adapter_names(), " or "), engine);
  }
  const CommandLine own = {{this_program(), "worker"}};
  if (launcher.empty()) return {name, name, own};
  const std::string remote = runtime.empty() ? this_program().replace_filename("isorun-rt").string() : runtime;
  return {name, name, through_shell(launcher, {remote, "worker"}), own};
}

}  // namespace isorun::harness
