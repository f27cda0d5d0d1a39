#include "cli/common/commands.h"

namespace isorun::cli {
namespace {

class WorkerCommand final : public Command {
 public:
  explicit WorkerCommand(worker::Compiler compiler)
      : Command("worker", "Serve the worker protocol on standard input and output, as `check` needs"),
        compiler_(compiler) {}

  std::vector<Argument> arguments() override { return {}; }

  int run() override {
    worker::serve(compiler_);
    return 0;
  }

 private:
  worker::Compiler compiler_;
};

}  // namespace

std::shared_ptr<Command> worker_command(worker::Compiler compiler) { return std::make_shared<WorkerCommand>(compiler); }

}  // namespace isorun::cli
