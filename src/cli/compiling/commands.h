#pragma once

#include "cli/common/console.h"
#include "cli/common/model_arguments.h"
#include "frontend/frontend.h"

/// The commands, and parts of commands, that need the compiler.
namespace isorun::cli {

/// `progress` must outlive the options.
frontend::Options frontend_options(const ModelArguments& model, Progress& progress);

/// The Compiler of `isorun`.
module::Module compile_through_cache(const ModelArguments& model, const Bytes& file,
                                     const std::vector<Target>& targets);

std::shared_ptr<Command> compile_command();

}  // namespace isorun::cli
