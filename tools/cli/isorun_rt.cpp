#include "tools/cli/common/commands.h"

int main(int argc, char** argv) {
  using namespace isorun::tools::cli;
  return run_program("isorun-rt", "Runs the .isorun modules that `isorun compile` makes",
                     {run_command(nullptr, nullptr), inspect_command(nullptr), devices_command(nullptr),
                      worker_command(nullptr, nullptr)},
                     argc, argv);
}
