#pragma once

#include "tools/cli/common/command.h"

/// The commands that reach engines only through workers.
namespace isorun::tools::cli {

std::shared_ptr<Command> check_command();
std::shared_ptr<Command> bench_command();
std::shared_ptr<Command> strip_command();
std::shared_ptr<Command> compare_command();
std::shared_ptr<Command> report_command();

}  // namespace isorun::tools::cli
