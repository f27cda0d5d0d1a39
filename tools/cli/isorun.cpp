#include "compiler/pipeline/self_test.h"
#include "runtime/host_functions/table.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/compiling/commands.h"
#include "tools/cli/harness/commands.h"

int main(int argc, char** argv) {
  using namespace isorun::tools::cli;
  const isorun::runtime::HostFunctionTable host_functions = isorun::runtime::host_functions::prepare;
  return run_program(
      "isorun", "Compiles machine learning models, and runs them on CPUs, GPUs and a portable VM",
      {run_command(compile_through_cache, host_functions), compile_command(), inspect_command(compile_through_cache),
       devices_command(isorun::compiler::run_self_test), check_command(), bench_command(), strip_command(),
       compare_command(), report_command(), worker_command(compile_for_worker, host_functions)},
      argc, argv);
}
