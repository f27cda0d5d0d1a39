#include "runtime/host_functions/table.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/compiling/commands.h"
#if defined(ISORUN_HARNESS)
#include "tools/cli/harness/commands.h"
#endif

int main(int argc, char** argv) {
  using namespace isorun::tools::cli;
  const isorun::runtime::HostFunctionTable host_functions = isorun::runtime::host_functions::prepare;
  std::vector<std::shared_ptr<Command>> commands = {run_command(compile_through_cache, host_functions),
                                                    compile_command(), inspect_command(compile_through_cache),
                                                    devices_command(run_self_test)};
#if defined(ISORUN_HARNESS)
  commands.insert(commands.end(),
                  {check_command(), bench_command(), strip_command(), compare_command(), report_command()});
#endif
  commands.push_back(worker_command(compile_for_worker, host_functions));
  return run_program("isorun", "Compiles machine learning models, and runs them on CPUs, GPUs and a portable VM",
                     commands, argc, argv);
}
