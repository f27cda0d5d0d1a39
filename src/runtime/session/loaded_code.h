#pragma once

#include "runtime/session/buffer.h"
#include "runtime/session/host_calls.h"

namespace isorun::runtime {

/// An executable on a device, with its weights. Once they are loaded nothing changes it, so all runs share it.
struct LoadedCode {
  /// `chosen` is an executable of `source`.
  LoadedCode(std::shared_ptr<const module::Module> source, const module::Executable& chosen, std::shared_ptr<Device> on,
             HostFunctionTable host_functions)
      : module(std::move(source)),
        executable(chosen),
        device(std::move(on)),
        host_calls(*module, executable, host_functions),
        program(device->load(executable.code, executable.target)),
        weights(module->weights.size()) {}

  /// Whether the device computes in this process, and has finished a batch once it is submitted.
  bool is_synchronous() const { return computes_in_process(executable.target.kind); }

  std::shared_ptr<const module::Module> module;
  const module::Executable& executable;
  std::shared_ptr<Device> device;
  HostCalls host_calls;
  std::unique_ptr<Program> program;

  /// Empty for those that the executable does not use. They refer to `weight_blocks` with no count, so that threads do
  /// not contend for one.
  std::vector<Buffer> weights;
  std::vector<std::shared_ptr<Memory>> weight_blocks;
};

}  // namespace isorun::runtime
