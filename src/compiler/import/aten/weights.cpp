#include "compiler/import/aten/weights.h"

#include <set>

#include "base/error.h"

namespace isorun::compiler::import::aten {
namespace {

/// Constants of up to this size are scales and fill values, which passes look into.
constexpr size_t kMostBuiltInBytes = 512;

/// Calls `see` once for each weight and constant, with its role and the type that the graph gives it.
void for_each_weight(const Program& program, auto see) {
  std::set<std::string_view> seen;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Role& role = program.inputs[i];
    if (role.kind == Role::Kind::User || !seen.insert(role.name).second) continue;
    see(role, program.graph->type_of(program.graph->inputs[i].text));
  }
}

void bind_at_load(Weights& weights) {
  for (size_t i = 0; i < weights.parameters.size(); ++i) {
    const tensor::Parameter& parameter = weights.parameters[i];
    if (parameter.is_built_in) continue;
    const size_t elements = *tensor_bytes(parameter.type, parameter.shape) / byte_size(parameter.type);
    weights.by_name[parameter.name] = {tensor::Constant::parameter(static_cast<int>(i), parameter.name, parameter.type,
                                                                   static_cast<int64_t>(elements)),
                                       parameter.shape};
  }
}

}  // namespace

Weights read_weights(const Program& program, Archive& archive, const Options& options) {
  Weights weights;
  uint64_t bound_bytes = 0;
  for_each_weight(program, [&](const Role& role, const TensorType& type) {
    const StoredTensor& stored = weights.by_name[role.name] = archive.tensor(role.name);
    if (const std::vector<int64_t> shape = fixed_shape(type, role.name);
        stored.data->type() != type.type() || stored.shape != shape) {
      user_error("weight \"{}\" is stored as {}, and the graph takes {}", role.name,
                 type_text(stored.data->type(), stored.shape), type_text(type.type(), shape));
    }
    if (stored.data->stored_bytes().size() != stored.data->byte_count()) return;
    const bool is_bound = is_weight(*stored.data, stored.shape, options) ||
                          will_be_replaced(role.name, *stored.data, stored.shape, options);
    weights.parameters.push_back({role.name, type.type(), stored.shape, stored.data->stored_bytes(), !is_bound});
    bound_bytes += is_bound ? stored.data->byte_count() : 0;
  });
  if (!binds_at_load(bound_bytes, options)) weights.parameters.clear();
  bind_at_load(weights);
  return weights;
}

Weights declare_weights(const Program& program, const Options& options) {
  Weights weights;
  for_each_weight(program, [&](const Role& role, const TensorType& type) {
    const auto given = options.given_weights.find(role.name);
    if (given == options.given_weights.end()) {
      user_error("it is a graph without its weights, and \"{}\" is not given; use the .pt2 file", role.name);
    }
    tensor::Parameter parameter{role.name, type.type(), fixed_shape(type, role.name)};
    const std::optional<HostTensor>& value = given->second;
    const size_t bytes = *tensor_bytes(parameter.type, parameter.shape);
    parameter.is_built_in = bytes == 0 || (role.kind == Role::Kind::Constant && bytes <= kMostBuiltInBytes && value &&
                                           value->type == parameter.type && value->shape == parameter.shape);
    if (parameter.is_built_in) {
      if (bytes > 0) parameter.value = Bytes::copy_of(value->bytes.span());
      weights.by_name[role.name] = {tensor::Constant::stored(parameter.type, parameter.value), parameter.shape};
    }
    weights.parameters.push_back(std::move(parameter));
  });
  bind_at_load(weights);
  return weights;
}

}  // namespace isorun::compiler::import::aten
