#pragma once

#include "runtime/device/device.h"
#include "tools/cli/common/model_arguments.h"
#include "tools/worker/worker.h"

/// The commands of both programs. What needs the compiler or the host functions is passed in, and is null in isorun-rt.
namespace isorun::tools::cli {

using SelfTest = void (*)(const std::shared_ptr<runtime::Device>& device, const Target& target);

std::shared_ptr<Command> run_command(Compiler compiler, runtime::HostFunctionTable host_functions);
std::shared_ptr<Command> inspect_command(Compiler compiler);
std::shared_ptr<Command> devices_command(SelfTest self_test);
std::shared_ptr<Command> worker_command(worker::Compiler compiler, runtime::HostFunctionTable host_functions);

}  // namespace isorun::tools::cli
