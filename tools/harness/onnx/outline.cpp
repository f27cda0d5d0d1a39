#include "tools/harness/onnx/outline.h"

#include "base/error.h"
#include "format/io/tensor_proto.h"

namespace isorun::tools::harness::onnx {
namespace {

void add_type_names(Fields declared, std::set<std::string>& names) {
  while (declared.has(type::kSequence) || declared.has(type::kOptional)) {
    const bool is_sequence = declared.has(type::kSequence);
    names.insert(is_sequence ? "sequence" : "optional");
    declared = declared.message(is_sequence ? type::kSequence : type::kOptional).message(type::kElement);
  }
  if (declared.has(type::kMap)) names.insert("map");
  const int64_t code = declared.message(type::kTensor).integer(type::kElement);
  if (code == tensor::kStringType) names.insert("string");
  if (const std::optional<DType> element = io::onnx_type(code)) names.emplace(to_string(*element));
}

Slot read_slot(const Fields& info, std::set<std::string>& type_names) {
  const Fields declared = info.message(value_info::kType);
  add_type_names(declared, type_names);
  const Fields dense = declared.message(type::kTensor);
  Slot slot = {{std::string(info.text(value_info::kName)), io::onnx_type(dense.integer(type::kElement))}};
  for (const Fields& dimension : dense.message(type::kShape).messages(shape::kDimension)) {
    slot.port.shape.push_back(dimension.has(shape::kSize) ? dimension.integer(shape::kSize) : -1);
    slot.size_names.emplace_back(dimension.text(shape::kName));
  }
  if (declared.has(type::kSequence)) slot.container = Container::Sequence;
  if (declared.has(type::kOptional)) slot.container = Container::Optional;
  return slot;
}

std::set<std::string> operators_in(const Fields& main) {
  std::set<std::string> operators;
  for (std::vector<Fields> pending = {main}; !pending.empty();) {
    const std::vector<Fields> nodes = pending.back().messages(graph::kNode);
    pending.pop_back();
    for (const Fields& node : nodes) {
      operators.emplace(node.text(node::kOperator));
      for (Fields& subgraph : subgraphs(node)) pending.push_back(std::move(subgraph));
    }
  }
  return operators;
}

Outline outline_of(const Fields& model) {
  const Fields main = model.message(model::kGraph);
  Outline outline = {.producer = std::string(model.text(model::kProducer)), .operators = operators_in(main)};
  std::set<std::string_view> initialized;
  for (const Fields& initializer : main.messages(graph::kInitializer))
    initialized.insert(initializer.text(tensor::kName));
  for (const Fields& info : main.messages(graph::kInput)) {
    protocol::Port& port = outline.inputs.emplace_back(read_slot(info, outline.types)).port;
    port.has_default = initialized.contains(port.name);
  }
  for (const Fields& info : main.messages(graph::kOutput)) outline.outputs.push_back(read_slot(info, outline.types));
  return outline;
}

}  // namespace

std::vector<Fields> subgraphs(const Fields& node) {
  std::vector<Fields> graphs;
  for (const Fields& attribute : node.messages(node::kAttribute)) {
    for (const uint32_t number : {attribute::kGraph, attribute::kGraphs}) {
      for (Fields& subgraph : attribute.messages(number)) graphs.push_back(std::move(subgraph));
    }
  }
  return graphs;
}

std::set<std::string> external_files(const Bytes& file) {
  if (!read_outline(file)) return {};
  std::set<std::string> locations;
  const auto add = [&](const std::vector<Fields>& tensors) {
    for (const Fields& stored : tensors) {
      for (const Fields& setting : stored.messages(tensor::kExternalData)) {
        if (setting.text(entry::kKey) == "location") locations.emplace(setting.text(entry::kValue));
      }
    }
  };
  for (std::vector<Fields> pending = {Fields(as_text(file)).message(model::kGraph)}; !pending.empty();) {
    const Fields current = std::move(pending.back());
    pending.pop_back();
    add(current.messages(graph::kInitializer));
    for (const Fields& node : current.messages(graph::kNode)) {
      for (const Fields& attribute : node.messages(node::kAttribute)) add(attribute.messages(attribute::kTensor));
      for (Fields& subgraph : subgraphs(node)) pending.push_back(std::move(subgraph));
    }
  }
  return locations;
}

std::optional<Outline> read_outline(const Bytes& file) {
  try {
    const Fields model(as_text(file));
    if (!model.has(model::kGraph)) return std::nullopt;
    return outline_of(model);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace isorun::tools::harness::onnx
