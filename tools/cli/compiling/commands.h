#pragma once

#include "compiler/interface/entry_points.h"
#include "runtime/device/device.h"
#include "tools/cli/common/console.h"
#include "tools/cli/common/model_arguments.h"
#include "tools/worker/worker.h"

/// The commands, and parts of commands, that need the compiler.
namespace isorun::tools::cli {

/// The compiler in libisorun.
const compiler::EntryPoints& library_compiler();

/// `progress` must outlive the options.
compiler::ModelOptions model_options(const ModelArguments& model, Progress& progress);

/// The Compiler of `isorun`.
module::Module compile_through_cache(const ModelArguments& model, const Bytes& file,
                                     const std::vector<Target>& targets);

/// The compiler of `isorun worker`. It never uses the cache, since it is the compiler that is being checked.
module::Module compile_for_worker(const worker::CompileRequest& request);

/// Compiles a small kernel for `target`, runs it on `device` and checks its answer. Any failure is a DeviceError.
void run_self_test(const std::shared_ptr<runtime::Device>& device, const Target& target);

std::shared_ptr<Command> compile_command();

}  // namespace isorun::tools::cli
