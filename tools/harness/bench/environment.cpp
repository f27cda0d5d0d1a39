#include "tools/harness/bench/environment.h"

#include <sys/utsname.h>

#include <random>

#include "base/error.h"
#include "base/os/machine.h"
#include "tools/harness/bench/programs.h"

namespace isorun::tools::harness::bench {

Machine this_machine(int cores) {
  utsname system = {};
  uname(&system);
  return {system.nodename, os::processor_name(), cores,
          format("{} {} {}", system.sysname, system.release, system.machine)};
}

Commit find_commit(const std::string& folder, const std::string& revision, const Interruption& interruption) {
  try {
    const std::vector<std::string> lines = lines_from({"git", "-C", folder, "log", "-1", "--format=%H%n%ct%n%s",
                                                       "--end-of-options", revision.empty() ? "HEAD" : revision, "--"},
                                                      interruption);
    const bool is_dirty =
        revision.empty() &&
        !lines_from({"git", "-C", folder, "status", "--porcelain", "--untracked-files=no"}, interruption).empty();
    return {lines.at(0), lines.at(2), std::stoll(lines.at(1)), is_dirty};
  } catch (const std::exception&) {
    return {revision};
  }
}

std::string new_run_id() {
  std::random_device random;
  return format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace isorun::tools::harness::bench
