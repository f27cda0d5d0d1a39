#include "tools/harness/bench/inputs.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/scalar.h"
#include "format/io/seeded.h"
#include "tools/harness/cases/files.h"

namespace isorun::tools::harness::bench {
namespace {

using onnx::Slot;

void check_names(const Model& model, const std::vector<Slot>& slots) {
  const auto require_input = [&](const std::string& name) {
    if (std::ranges::any_of(slots, [&](const Slot& slot) { return slot.port.name == name; })) return;
    user_error("{}: there is no input \"{}\"; the inputs are {}", model.source, name,
               join(slots, ", ", [](const Slot& slot) { return slot.port.name; }));
  };
  for (const auto& shape : model.sizes.shapes) require_input(shape.first);
  for (const auto& range : model.ranges) require_input(range.first);
}

/// The slot with the sizes that are asked for.
Slot with_sizes(Slot slot, const Sizes& sizes) {
  for (size_t axis = 0; axis < slot.size_names.size(); ++axis) {
    if (sizes.dimensions.contains(slot.size_names[axis]))
      slot.port.shape[axis] = sizes.dimensions.at(slot.size_names[axis]);
  }
  if (sizes.shapes.contains(slot.port.name)) slot.port.shape = sizes.shapes.at(slot.port.name);
  return slot;
}

bool fit(const protocol::Values& inputs, const std::vector<Slot>& slots) {
  return std::ranges::all_of(slots, [&](const Slot& slot) {
    const auto given = std::ranges::find(inputs, slot.port.name, &protocol::NamedValue::name);
    if (given == inputs.end() || slot.port.shape.empty()) return true;
    return std::ranges::equal(slot.port.shape, given->value.tensor.shape,
                              [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; });
  });
}

std::optional<InputSet> stored_inputs(const std::filesystem::path& model, const std::vector<Slot>& slots) {
  const std::string folder = model.has_parent_path() ? model.parent_path().string() : ".";
  if (model_in(folder) != format("{}/{}", folder, model.filename().string())) return std::nullopt;
  const Case test = find_cases({folder}).cases.at(0);
  if (test.inputs != Inputs::Files) return std::nullopt;
  for (const DataSet& set : test.data_sets) {
    InputSet stored = {read_inputs(test, set, slots), std::nullopt, test.settings};
    if (!fit(stored.inputs, slots)) continue;
    if (!set.outputs.empty()) stored.outputs = read_outputs(test, set);
    return stored;
  }
  return std::nullopt;
}

InputSet given_inputs(const std::string& folder, const std::vector<Slot>& slots) {
  const DataSet set = {folder, numbered_paths(folder, "input_", ".pb")};
  if (set.inputs.empty()) user_error("{}: the folder has no input_N.pb file", folder);
  return {read_inputs({.inputs = Inputs::Files}, set, slots)};
}

void fill_from_range(protocol::NamedValue& input, std::pair<int64_t, int64_t> range) {
  HostTensor& tensor = input.value.tensor;
  const FreshBytes elements(tensor.bytes.size());
  const auto count = static_cast<uint64_t>(range.second - range.first + 1);
  io::SeededNumbers numbers(input.name);
  for (size_t offset = 0; offset < elements.writable.size(); offset += byte_size(tensor.type)) {
    const int64_t number = range.first + static_cast<int64_t>(numbers.next() % count);
    store_scalar(tensor.type, from_double(tensor.type, static_cast<double>(number)), &elements.writable[offset]);
  }
  tensor.bytes = elements.bytes;
}

}  // namespace

InputSet choose_inputs(const Model& model, const std::string& path, const std::vector<Slot>& slots) {
  check_names(model, slots);
  if (!model.input_folder.empty()) return given_inputs(model.input_folder, slots);
  std::vector<Slot> sized;
  sized.reserve(slots.size());
  for (const Slot& slot : slots) sized.push_back(with_sizes(slot, model.sizes));
  if (std::optional<InputSet> stored = stored_inputs(path, sized)) return std::move(*stored);

  InputSet seeded = {.inputs = read_inputs({.inputs = Inputs::Seeded}, {}, sized), .is_seeded = true};
  for (protocol::NamedValue& input : seeded.inputs) {
    if (model.ranges.contains(input.name)) fill_from_range(input, model.ranges.at(input.name));
  }
  return seeded;
}

}  // namespace isorun::tools::harness::bench
