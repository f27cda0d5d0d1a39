#include "tools/worker/measurement.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "base/stopwatch.h"
#include "format/module/footprint.h"

namespace isorun::tools::worker {

void pin_to_cores(const std::vector<int>& cores) {
  if (!os::pin_to_cores(cores)) device_error("this machine does not offer all of the cores {}", join(cores, ", "));
}

Json counters_of(const module::Module& module) {
  const module::Executable& executable = module.executables.front();
  return {{"code_bytes", module::code_bytes(executable)},
          {"weight_bytes", module::weight_bytes(module)},
          {"kernels", executable.code.kernels.size()},
          {"dispatches", executable.functions.front().launches.size()},
          {"arena_bytes", executable.functions.front().arena_bytes}};
}

Repeater::Repeater(runtime::Session& session, std::vector<runtime::Input> inputs)
    : session_(session), inputs_(std::move(inputs)) {
  for (runtime::Input& input : inputs_) input.tensor = session_.to_device(std::get<HostTensor>(input.tensor));
}

std::vector<double> Repeater::time(double seconds) {
  std::vector<double> times;
  for (const Stopwatch total; times.empty() || total.seconds() < seconds;) {
    const Stopwatch call;
    session_.run(inputs_, {.outputs_on_device = true});
    times.push_back(call.seconds());
  }
  return times;
}

double Repeater::flops() {
  runtime::Profile profile;
  session_.run(inputs_, {.outputs_on_device = true, .profile = &profile});
  double total = 0;
  for (const runtime::LaunchProfile& launch : profile) total += launch.flops;
  return total;
}

}  // namespace isorun::tools::worker
