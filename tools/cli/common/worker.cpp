#include "tools/cli/common/commands.h"

namespace isorun::tools::cli {
namespace {

class WorkerCommand final : public Command {
 public:
  WorkerCommand(worker::Compiler compiler, runtime::HostFunctionTable host_functions)
      : Command("worker", "Serve the worker protocol on standard input and output, for `check` and `bench`"),
        compiler_(compiler),
        host_functions_(host_functions) {}

  std::vector<Argument> arguments() override { return {}; }

  int run() override {
    worker::serve(compiler_, host_functions_);
    return 0;
  }

 private:
  worker::Compiler compiler_;
  runtime::HostFunctionTable host_functions_;
};

}  // namespace

std::shared_ptr<Command> worker_command(worker::Compiler compiler, runtime::HostFunctionTable host_functions) {
  return std::make_shared<WorkerCommand>(compiler, host_functions);
}

}  // namespace isorun::tools::cli
