#include "runtime/session/host_calls.h"

#include "base/error.h"

namespace isorun::runtime {
namespace {

HostFunction prepare(const module::HostCall& call, HostFunctionTable table) {
  HostFunction function = table == nullptr ? nullptr : table(call.function, call.attributes);
  if (!function) {
    user_error("it needs the host function \"{}\", which this runtime lacks; run the module with the full isorun",
               call.function);
  }
  return function;
}

}  // namespace

HostCalls::HostCalls(const module::Module& module, const module::Executable& executable, HostFunctionTable table)
    : module_(module) {
  for (const module::Function& function : executable.functions) {
    for (const module::HostCall& call : function.host_calls) {
      try {
        functions_[&call] = prepare(call, table);
      } catch (const UserError& error) {
        fail(call, error.what());
      }
    }
  }
}

std::vector<HostTensor> HostCalls::run(const module::HostCall& call, std::span<const HostTensor> operands) const {
  try {
    return functions_.at(&call)(operands);
  } catch (const UserError& error) {
    fail(call, error.what());
  }
}

void HostCalls::fail(const module::HostCall& call, std::string_view fault) const {
  std::string place;
  for (const int32_t origin : call.origins) {
    place += format("node \"{}\" ({}): ", module_.origins[origin].name, module_.origins[origin].op_type);
  }
  user_error("{}{}", place, fault);
}

}  // namespace isorun::runtime
