#include "compiler/import/onnx/annotate.h"

#include <map>

#include "compiler/import/onnx/half_statistics.h"

namespace isorun::compiler::import::onnx {
namespace {

using Functions = std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const Function*>;

void link_calls(Graph& graph, const Functions& functions) {
  for (Node& node : graph.nodes) {
    const auto found = functions.find({node.domain, node.op_type, node.overload});
    node.callee = found == functions.end() ? nullptr : found->second;
    for (Attribute& attribute : node.attributes) {
      for (Graph& subgraph : attribute.graphs) link_calls(subgraph, functions);
    }
  }
}

bool is_operator(const Node& node, std::string_view op_type) {
  return node.domain.empty() && node.callee == nullptr && node.op_type == op_type;
}

/// The sum itself stays, since a subgraph may read it.
void take_in_sum(Node& logarithm, const Node& sum) {
  logarithm.op_type = "ReduceLogSum";
  logarithm.inputs = sum.inputs;
  logarithm.attributes = sum.attributes;
}

Destiny destiny_through(const Node& reader) {
  if (is_summing_reduction(reader) || (is_plain_arithmetic(reader) && reader.destiny == Destiny::Sum))
    return Destiny::Sum;
  return is_operator(reader, "Atan") ? Destiny::Atan : Destiny::Other;
}

}  // namespace

void link_calls(Model& model) {
  Functions functions;
  for (const Function& function : model.functions) {
    functions.emplace(std::tuple(function.domain, function.name, function.overload), &function);
  }
  link_calls(model.graph, functions);
  for (Function& function : model.functions) link_calls(function.body, functions);
}

void find_destinies(Graph& graph) {
  // Null where there are several.
  std::unordered_map<std::string_view, Node*> readers;
  for (const ValueInfo& output : graph.outputs) readers[output.name] = nullptr;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    const auto found = node.outputs.empty() ? readers.end() : readers.find(node.outputs[0]);
    if (Node* reader = found != readers.end() ? found->second : nullptr) {
      node.destiny = destiny_through(*reader);
      if (is_operator(node, "ReduceSum") && is_operator(*reader, "Log")) take_in_sum(*reader, node);
    }
    for (const std::string_view input : node.inputs) {
      if (Node*& reader = readers.emplace(input, &node).first->second; reader != &node) reader = nullptr;
    }
    for (Attribute& attribute : node.attributes) {
      for (Graph& subgraph : attribute.graphs) find_destinies(subgraph);
    }
  }
}

}  // namespace isorun::compiler::import::onnx
