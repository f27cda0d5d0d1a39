#pragma once

#include <unordered_map>

#include "format/module/module.h"
#include "runtime/device/host_function.h"

namespace isorun::runtime {

/// The host calls of an executable, each prepared once. Errors name the model's nodes.
class HostCalls {
 public:
  /// Throws a UserError if `table`, which may be null, lacks a function. The module must outlive this.
  HostCalls(const module::Module& module, const module::Executable& executable, HostFunctionTable table);

  std::vector<HostTensor> run(const module::HostCall& call, std::span<const HostTensor> operands) const;

 private:
  [[noreturn]] void fail(const module::HostCall& call, std::string_view fault) const;

  const module::Module& module_;
  std::unordered_map<const module::HostCall*, HostFunction> functions_;
};

}  // namespace isorun::runtime
