#include "compiler/import/onnx/node_order.h"

#include <unordered_map>

#include "base/error.h"

namespace isorun::compiler::import::onnx {
namespace {

/// A name, and who reads it: a node, or the graph's outputs if that is empty.
struct Use {
  std::string_view name;
  std::string reader;
};

/// The node that defines each name.
using Producers = std::unordered_map<std::string_view, size_t>;
constexpr size_t kNoNode = SIZE_MAX;

bool is_constant(const Node& node) {
  return node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1;
}

/// Tools that edit constants leave the old ones in. As in ONNX Runtime, the last Constant of a name counts.
void drop_replaced_constants(Graph& graph) {
  std::unordered_map<std::string_view, int> counts;
  for (const Node& node : graph.nodes) {
    if (is_constant(node)) ++counts[node.outputs[0]];
  }
  std::erase_if(graph.initializers, [&](const StoredTensor& stored) { return counts.contains(stored.name); });
  std::erase_if(graph.nodes, [&](const Node& node) { return is_constant(node) && --counts[node.outputs[0]] > 0; });
}

Producers find_producers(const Graph& graph) {
  Producers producers;
  for (const ValueInfo& input : graph.inputs) producers[input.name] = kNoNode;
  for (const StoredTensor& initializer : graph.initializers) producers[initializer.name] = kNoNode;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view output : graph.nodes[i].outputs) {
      if (!output.empty() && !producers.emplace(output, i).second) {
        user_error("{}: its output \"{}\" is already defined", describe(graph.nodes[i]), output);
      }
    }
  }
  return producers;
}

/// Depth first, with a stack of its own: a chain of nodes may be far longer than the call stack.
std::vector<size_t> dependency_order(const Graph& graph, std::vector<std::vector<size_t>> needs) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(needs.size(), State::New);
  std::vector<size_t> order;
  std::vector<size_t> stack;
  for (size_t root = 0; root < needs.size(); ++root) {
    if (states[root] == State::New) stack.push_back(root);
    while (!stack.empty()) {
      const size_t node = stack.back();
      states[node] = State::Open;
      if (needs[node].empty()) {
        states[node] = State::Done;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const size_t next = needs[node].back();
      needs[node].pop_back();
      if (states[next] == State::Open) {
        user_error("{}: the graph has a cycle: this node depends on its own output", describe(graph.nodes[next]));
      }
      if (states[next] == State::New) stack.push_back(next);
    }
  }
  return order;
}

/// Sorts `graph` and gives the names that it takes from the graphs around it.
std::vector<Use> sort_and_find_captures(Graph& graph) {
  drop_replaced_constants(graph);
  const Producers producers = find_producers(graph);
  std::vector<Use> captures;
  std::vector<std::vector<size_t>> needs(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto is_local = [&](std::string_view name) {
      const auto found = producers.find(name);
      if (found != producers.end() && found->second != kNoNode) needs[i].push_back(found->second);
      return found != producers.end();
    };
    for (const std::string_view input : graph.nodes[i].inputs) {
      if (!input.empty() && !is_local(input)) captures.push_back({input, describe(graph.nodes[i])});
    }
    for (Attribute& attribute : graph.nodes[i].attributes) {
      for (Graph& subgraph : attribute.graphs) {
        for (Use& use : sort_and_find_captures(subgraph)) {
          if (!is_local(use.name)) captures.push_back(std::move(use));
        }
      }
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (!producers.contains(output.name)) captures.push_back({output.name});
  }

  std::vector<Node> sorted;
  for (const size_t i : dependency_order(graph, std::move(needs))) sorted.push_back(std::move(graph.nodes[i]));
  graph.nodes = std::move(sorted);
  return captures;
}

}  // namespace

void sort_nodes(Graph& graph) {
  const std::vector<Use> captures = sort_and_find_captures(graph);
  if (captures.empty()) return;
  const Use& use = captures.front();
  if (use.reader.empty()) user_error("output \"{}\" is never produced", use.name);
  user_error("{}: its input \"{}\" is not defined by any input, initializer or node", use.reader, use.name);
}

}  // namespace isorun::compiler::import::onnx
