#include "runtime/session/input_errors.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "format/module/signature.h"

namespace isorun::runtime {
namespace {

using module::Port;

std::string given_text(const Input& input) {
  const std::span<const int64_t> shape = shape_of(input.tensor);
  return type_text(HostTensor{type_of(input.tensor), {shape.begin(), shape.end()}, {}, is_text(input.tensor)});
}

void check_names(const module::Function& function, std::span<const Input> inputs) {
  for (const Input& input : inputs) {
    if (module::find_port(function.inputs, input.name) < 0) {
      user_error("the model has no input \"{}\"; its inputs are: {}", input.name, module::ports_text(function.inputs));
    }
    if (std::ranges::count(inputs, input.name, &Input::name) > 1) user_error("input \"{}\" is given twice", input.name);
  }
  std::vector<Port> missing;
  for (const Port& port : function.inputs) {
    if (port.default_weight < 0 && std::ranges::count(inputs, port.name, &Input::name) == 0) missing.push_back(port);
  }
  if (!missing.empty()) user_error("missing input{}: {}", missing.size() > 1 ? "s" : "", module::ports_text(missing));
}

void check_type(const Port& port, const Input& input) {
  const auto refuse = [&](const std::string& what, const std::string& detail) {
    user_error("input \"{}\" has the wrong {}: given {}, expected {}{}", port.name, what, given_text(input),
               module::type_text(port), detail);
  };
  const std::span<const int64_t> shape = shape_of(input.tensor);
  if (!has_element_type(input.tensor, port)) {
    refuse("element type", format("; convert it to {}", element_name(port.type, port.is_text)));
  }
  if (port.has_open_rank) return;
  if (shape.size() != port.shape.size()) refuse("shape", format("; its rank must be {}", visible_shape(port).size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t fixed = port.shape[axis].size;
    if (fixed >= 0 && shape[axis] != fixed) refuse("shape", format("; dimension {} must be {}", axis, fixed));
  }
}

void check_equal_sizes(const module::Function& function, std::span<const Input> inputs) {
  std::map<int32_t, std::pair<const Input*, size_t>> first_uses;
  for (const Input& input : inputs) {
    const Port& port = function.inputs[module::find_port(function.inputs, input.name)];
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (port.has_open_rank || port.shape[axis].size >= 0) continue;
      const auto [other, other_axis] = first_uses.try_emplace(port.shape[axis].scalar, &input, axis).first->second;
      if (shape_of(other->tensor)[other_axis] == shape_of(input.tensor)[axis]) continue;
      user_error("input shapes disagree: dimension {} of \"{}\" {} must equal dimension {} of \"{}\" {}", axis,
                 input.name, given_text(input), other_axis, other->name, given_text(*other));
    }
  }
}

}  // namespace

InputShapes shapes_of(std::span<const Input> inputs) {
  InputShapes shapes;
  for (const auto& [name, tensor, is_donated] : inputs) {
    const std::span<const int64_t> shape = shape_of(tensor);
    shapes.push_back({name, {shape.begin(), shape.end() - (is_text(tensor) ? 1 : 0)}});
  }
  std::ranges::sort(shapes);
  return shapes;
}

void refuse_inputs(const module::Function& function, std::span<const Input> inputs) {
  check_names(function, inputs);
  for (const Input& input : inputs) check_type(function.inputs[module::find_port(function.inputs, input.name)], input);
  check_equal_sizes(function, inputs);
  throw UnservedShapes(format(
      "the model was not compiled for these input shapes: {}; compile it with --shape for them",
      join(inputs, ", ", [](const Input& input) { return format("\"{}\" {}", input.name, given_text(input)); })));
}

}  // namespace isorun::runtime
