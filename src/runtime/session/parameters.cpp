#include "runtime/session/parameters.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "format/module/signature.h"

namespace isorun::runtime {
namespace {

/// "" if `tensor` fits.
std::string why_unfit(const module::Parameter& parameter, const Tensor& tensor, Execution& execution) {
  if (type_of(tensor) != parameter.type || is_text(tensor) || !std::ranges::equal(shape_of(tensor), parameter.shape)) {
    return format("is given as {}, and must be {}", type_text(type_of(tensor), shape_of(tensor)),
                  type_text(parameter.type, parameter.shape));
  }
  if (parameter.digest.empty()) return "";
  const auto* host = std::get_if<HostTensor>(&tensor);
  const Bytes bytes = host != nullptr ? host->bytes : execution.download(std::get<DeviceTensor>(tensor)).bytes;
  if (to_string(hash_bytes(bytes.span())) == parameter.digest) return "";
  return "is compiled into the module with another value; compile the model that it belongs to";
}

Tensor made_dense(Tensor tensor, Execution& execution) {
  auto* resident = std::get_if<DeviceTensor>(&tensor);
  if (resident == nullptr) return tensor;
  if (resident->writer) resident->writer->wait();
  resident->buffer = execution.dense_buffer(*resident);
  resident->room.reset();
  return tensor;
}

}  // namespace

bool has_default(std::span<const module::Function> functions, std::string_view name) {
  return std::ranges::any_of(functions, [&](const module::Function& function) {
    const int place = module::find_port(function.inputs, name);
    return place >= 0 && function.inputs[place].default_weight >= 0;
  });
}

BoundParameters bind_parameters(const LoadedCode& code, std::span<const Input> given, Execution& execution) {
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const Input& input : given) by_name[input.name] = &input.tensor;
  BoundParameters bound;
  std::vector<const module::Parameter*> missing;
  for (const module::Parameter& parameter : code.module->parameters) {
    Tensor& tensor = bound.tensors.emplace_back();
    if (const auto found = by_name.find(parameter.name); found != by_name.end()) {
      tensor = made_dense(*found->second, execution);
      const std::string fault = why_unfit(parameter, tensor, execution);
      if (fault.empty()) {
        bound.taken.insert(parameter.name);
        continue;
      }
      if (!has_default(code.executable.functions, parameter.name))
        user_error("weight \"{}\" {}", parameter.name, fault);
    }
    tensor = HostTensor{parameter.type, parameter.shape, parameter.value.value_or(Bytes())};
    if (!parameter.value && parameter.digest.empty()) missing.push_back(&parameter);
  }
  if (missing.empty()) return bound;
  user_error("the module was compiled without its weights, and {} of them are not given, such as \"{}\" {}",
             missing.size(), missing[0]->name, type_text(missing[0]->type, missing[0]->shape));
}

}  // namespace isorun::runtime
