#include "tools/harness/onnx/dataflow.h"

#include <algorithm>

#include "base/format.h"
#include "tools/harness/onnx/data.h"

namespace isorun::tools::harness::onnx {
namespace {

/// Names that a subgraph makes for itself are included. ONNX forbids them to be those of an outer graph's values.
std::set<std::string> names_used_by(const Fields& outermost) {
  std::set<std::string> names;
  for (std::vector<Fields> pending = {outermost}; !pending.empty();) {
    const Fields node = std::move(pending.back());
    pending.pop_back();
    for (const std::string_view name : node.texts(node::kInput)) names.emplace(name);
    for (const Fields& subgraph : subgraphs(node)) {
      for (const Fields& info : subgraph.messages(graph::kOutput)) names.emplace(info.text(value_info::kName));
      for (Fields& inner : subgraph.messages(graph::kNode)) pending.push_back(std::move(inner));
    }
  }
  names.erase("");
  return names;
}

}  // namespace

Dataflow::Dataflow(Bytes file)
    : file_(std::move(file)),
      model_(as_text(file_)),
      graph_(model_.message(model::kGraph)),
      nodes_(graph_.messages(graph::kNode)) {
  for (size_t node = 0; node < nodes_.size(); ++node) {
    uses_.push_back(names_used_by(nodes_[node]));
    for (const std::string& name : outputs(node)) producers_[name] = node;
  }
}

std::string Dataflow::describe(size_t node) const {
  const std::string_view name = nodes_[node].text(node::kName);
  return format("node \"{}\" ({})", name.empty() ? outputs(node).at(0) : std::string(name), operator_of(node));
}

std::vector<std::string> Dataflow::outputs(size_t node) const {
  std::vector<std::string> names;
  for (const std::string_view name : nodes_[node].texts(node::kOutput)) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

std::optional<size_t> Dataflow::producer(const std::string& value) const {
  return producers_.contains(value) ? std::optional(producers_.at(value)) : std::nullopt;
}

std::set<std::string> Dataflow::needs(const Nodes& nodes) const {
  std::set<std::string> names;
  for (const size_t node : nodes) names.insert(uses_[node].begin(), uses_[node].end());
  std::erase_if(
      names, [&](const std::string& name) { return producers_.contains(name) && nodes.contains(producers_.at(name)); });
  return names;
}

std::vector<size_t> Dataflow::ancestry(size_t node) const {
  std::vector<size_t> order;
  std::vector<bool> is_seen(size());
  // Each node comes up twice: first to queue its producers, and then, marked, to take its place.
  for (std::vector<std::pair<size_t, bool>> pending = {{node, false}}; !pending.empty();) {
    const auto [next, is_ready] = pending.back();
    pending.pop_back();
    if (is_ready) order.push_back(next);
    if (is_seen[next]) continue;
    is_seen[next] = true;
    pending.emplace_back(next, true);
    for (const std::string& name : uses_[next]) {
      if (const std::optional<size_t> source = producer(name)) pending.emplace_back(*source, false);
    }
  }
  return order;
}

std::vector<std::string> Dataflow::external_initializers() const {
  std::vector<std::string> names;
  for (const Fields& initializer : graph_.messages(graph::kInitializer)) {
    if (initializer.has(tensor::kExternalData)) names.emplace_back(initializer.text(tensor::kName));
  }
  return names;
}

Bytes Dataflow::with_outputs(const std::vector<std::string>& names) const {
  Fields main = Fields(graph_).remove(graph::kOutput);
  for (const std::string& name : names) main.add(graph::kOutput, Fields().add(value_info::kName, name));
  return as_bytes(Fields(model_).set(model::kGraph, main).encode());
}

Bytes Dataflow::cut(const Nodes& nodes, const protocol::Values& inputs, const protocol::Values& constants,
                    const protocol::Values& outputs) const {
  Fields main = Fields().add(graph::kName, "localized");
  for (const size_t node : nodes) main.add(graph::kNode, nodes_[node]);
  std::set<std::string> needed = needs(nodes);
  for (const protocol::NamedValue& input : inputs) {
    main.add(graph::kInput, value_info_proto(input));
    needed.erase(input.name);
  }
  for (const protocol::NamedValue& constant : constants) {
    main.add(graph::kInitializer, tensor_proto(constant));
    needed.erase(constant.name);
  }
  for (const Fields& initializer : graph_.messages(graph::kInitializer)) {
    if (needed.contains(std::string(initializer.text(tensor::kName)))) main.add(graph::kInitializer, initializer);
  }
  for (const std::string_view sparse : graph_.texts(graph::kSparseInitializer))
    main.add(graph::kSparseInitializer, sparse);
  for (const protocol::NamedValue& output : outputs) main.add(graph::kOutput, value_info_proto(output));
  return with_graph(model_, main);
}

}  // namespace isorun::tools::harness::onnx
