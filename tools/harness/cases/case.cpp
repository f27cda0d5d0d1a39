#include "tools/harness/cases/case.h"

#include <algorithm>

#include "base/error.h"
#include "base/scalar.h"
#include "format/io/seeded.h"
#include "tools/harness/cases/self_checking.h"
#include "tools/harness/onnx/data.h"

namespace isorun::tools::harness {
namespace {

using onnx::Slot;

/// Made-up inputs larger than this come from a damaged model.
constexpr size_t kMaxMadeBytes = size_t{4} << 30;

HostTensor ramp(DType type, const std::vector<int64_t>& shape, size_t size) {
  const FreshBytes elements(size);
  for (size_t offset = 0; offset < size; offset += byte_size(type)) {
    store_scalar(type, from_double(type, static_cast<double>(offset) / static_cast<double>(size)),
                 &elements.writable[offset]);
  }
  return {type, shape, elements.bytes};
}

protocol::NamedValue make_input(Inputs kind, const protocol::Port& port) {
  if (!port.type) user_error("input \"{}\" is no tensor of numbers, so it needs a data file", port.name);
  std::vector<int64_t> shape = port.shape;
  std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, 1);
  const std::optional<size_t> size = tensor_bytes(*port.type, shape);
  if (!size || *size > kMaxMadeBytes)
    user_error("input \"{}\" is {}, too large to make up", port.name, type_text(*port.type, shape));
  return {port.name, protocol::Value::of(kind == Inputs::Ramp ? ramp(*port.type, shape, *size)
                                                              : io::seeded_tensor(port.name, *port.type, shape))};
}

}  // namespace

bool Case::needs_reference() const {
  const auto lacks_outputs = [](const DataSet& set) { return set.outputs.empty(); };
  return refusal.empty() && std::ranges::any_of(data_sets, lacks_outputs) && !checks_itself(model);
}

protocol::Values read_inputs(const Case& test, const DataSet& set, const std::vector<Slot>& slots) {
  std::vector<Slot> by_position = slots;
  std::erase_if(by_position, [](const Slot& slot) { return slot.port.has_default; });
  protocol::Values values;
  if (test.inputs != Inputs::Files) {
    for (const Slot& slot : by_position) values.push_back(make_input(test.inputs, slot.port));
    return values;
  }
  if (set.inputs.size() > by_position.size()) by_position = slots;
  for (const auto& [number, path] : set.inputs) {
    const Slot* placed = number < by_position.size() ? &by_position[number] : nullptr;
    protocol::NamedValue named =
        value_files::read_value_file(path, placed ? placed->container : onnx::Container::Tensor);
    if (std::ranges::none_of(slots, [&](const Slot& slot) { return slot.port.name == named.name; })) {
      if (!placed) user_error("{}: the model has only {} inputs", path, by_position.size());
      named.name = placed->port.name;
    }
    values.push_back(std::move(named));
  }
  return values;
}

protocol::Values read_outputs(const Case& test, const DataSet& set) {
  protocol::Values values;
  for (const auto& [number, path] : set.outputs) {
    if (number != values.size()) user_error("{}: there is no file for output {}", path, values.size());
    const bool is_declared = test.outline && number < test.outline->outputs.size();
    values.push_back(value_files::read_value_file(
        path, is_declared ? test.outline->outputs[number].container : onnx::Container::Tensor));
    if (is_declared) values.back().name = test.outline->outputs[number].port.name;
  }
  return values;
}

}  // namespace isorun::tools::harness
