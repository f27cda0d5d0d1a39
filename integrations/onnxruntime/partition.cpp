#include "partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "ep_context.h"
#include "onnx_writer.h"
#include "tensors.h"

namespace isorun::ort {
namespace {

class Partitioner {
 public:
  Partitioner(Ort::ConstGraph graph, bool is_on_host) : graph_(graph), is_on_host_(is_on_host) {
    for (const Ort::ConstNode node : graph.GetNodes()) add(node);
    for (const Ort::ConstValueInfo output : graph.GetOutputs()) values_[place_of(output)].is_graph_output = true;
  }

  Partition run() {
    // Each round leaves more nodes out, which splits the groups that held them.
    std::vector<Group> groups;
    for (bool is_settled = false; !is_settled;) {
      groups = form_groups();
      is_settled = true;
      for (const Group& group : groups) is_settled &= accepted_.contains(group) || accept(group);
    }
    Partition result;
    for (const Group& group : groups) result.taken.push_back(subgraph_of(group));
    for (const Node& node : nodes_) {
      if (node.state == State::Compiled) result.taken.push_back({{node.handle}});
    }
    result.left = report();
    return result;
  }

 private:
  enum class State : uint8_t { Taken, Left, Compiled, Assigned };

  struct Node {
    Ort::ConstNode handle;
    /// Places in `values_`.
    std::vector<size_t> reads;
    std::vector<size_t> results;
    State state = State::Taken;
    std::string reason;
  };

  struct Value {
    Ort::ConstValueInfo handle;
    std::optional<size_t> producer;
    std::vector<size_t> readers;
    bool is_graph_output = false;
  };

  /// Places in `nodes_`, in order.
  using Group = std::vector<size_t>;

  size_t place_of(Ort::ConstValueInfo value) {
    const auto [found, is_new] = places_.emplace(value.GetName(), values_.size());
    if (is_new) values_.push_back({value});
    return found->second;
  }

  void add(Ort::ConstNode handle) {
    const size_t place = nodes_.size();
    Node& node = nodes_.emplace_back(Node{handle});
    for (const Ort::ConstValueInfo value : reads_of(handle)) {
      values_[node.reads.emplace_back(place_of(value))].readers.push_back(place);
    }
    for (const Ort::ConstValueInfo value : present(handle.GetOutputs())) {
      values_[node.results.emplace_back(place_of(value))].producer = place;
    }
    if (const std::string owner = handle.GetEpName(); !owner.empty()) {
      node.state = State::Assigned;
    } else if (is_own_context(handle)) {
      node.state = State::Compiled;
      for (const size_t value : node.reads) require_passable(value, {&place, 1});
      for (const size_t value : node.results) require_passable(value, {&place, 1});
    } else {
      note_names(handle, place);
      try {
        require_readable(handle);
      } catch (const std::exception& error) {
        leave(place, error.what());
      }
    }
  }

  void note_names(Ort::ConstNode node, size_t outermost) {
    by_name_.emplace(name_of(node), outermost);
    for (const Ort::AttrNameSubgraph& inner : node.GetSubgraphs()) {
      for (const Ort::ConstNode one : inner.sub_graph.GetNodes()) note_names(one, outermost);
    }
  }

  void leave(size_t node, const std::string& reason) {
    if (nodes_[node].state == State::Left) return;
    nodes_[node].state = State::Left;
    nodes_[node].reason = reason;
    ++left_count_;
  }

  /// A node joins the first group that comes after all that it waits for.
  std::vector<Group> form_groups() const {
    std::vector<size_t> stages(nodes_.size());
    std::vector<Group> groups;
    for (size_t place = 0; place < nodes_.size(); ++place) {
      const bool is_taken = nodes_[place].state == State::Taken;
      for (const size_t value : nodes_[place].reads) {
        const std::optional<size_t> producer = values_[value].producer;
        if (!producer) continue;
        const bool leaves_group = !is_taken && nodes_[*producer].state == State::Taken;
        stages[place] = std::max(stages[place], stages[*producer] + (leaves_group ? 1 : 0));
      }
      if (!is_taken) continue;
      groups.resize(std::max(groups.size(), stages[place] + 1));
      groups[stages[place]].push_back(place);
    }
    std::erase_if(groups, [](const Group& group) { return group.empty(); });
    return groups;
  }

  Subgraph subgraph_of(const Group& group) const {
    const auto is_outside = [&](size_t node) { return !std::ranges::binary_search(group, node); };
    Subgraph subgraph;
    std::set<size_t> seen;
    for (const size_t node : group) {
      subgraph.nodes.push_back(nodes_[node].handle);
      for (const size_t place : nodes_[node].reads) {
        const Value& value = values_[place];
        const bool is_given = value.producer ? is_outside(*value.producer) : !value.handle.IsConstantInitializer();
        if (is_given && seen.insert(place).second) subgraph.inputs.push_back(value.handle);
      }
      for (const size_t place : nodes_[node].results) {
        const Value& value = values_[place];
        if (value.is_graph_output || std::ranges::any_of(value.readers, is_outside))
          subgraph.outputs.push_back(value.handle);
      }
    }
    return subgraph;
  }

  /// Why a value cannot pass between isorun and ONNX Runtime; null if it can.
  const char* obstacle(Ort::ConstValueInfo value) const {
    const OrtTypeInfo* known = nullptr;
    const Ort::Status untyped(Ort::GetApi().GetValueInfoTypeInfo(value, &known));
    const Ort::ConstTypeInfo type(known);
    if (known == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return "only tensors pass to and from isorun";
    const std::optional<isorun_type> element = element_type(type.GetTensorTypeAndShapeInfo().GetElementType());
    if (!element) return "a tensor of its element type does not pass to or from isorun";
    return element == ISORUN_STRING && !is_on_host_ ? "strings cannot be in the GPU's memory" : nullptr;
  }

  /// If the value cannot pass, leaves out those of `nodes` that touch it, and so on from there.
  void require_passable(size_t first, std::span<const size_t> nodes) {
    for (std::vector<size_t> pending = {first}; !pending.empty();) {
      const Value& value = values_[pending.back()];
      pending.pop_back();
      const char* reason = obstacle(value.handle);
      if (reason == nullptr || value.handle.IsConstantInitializer()) continue;
      std::vector<size_t> touching = value.readers;
      if (value.producer) touching.push_back(*value.producer);
      for (const size_t node : touching) {
        if (nodes_[node].state == State::Left || !std::ranges::binary_search(nodes, node)) continue;
        leave(node, reason);
        pending.insert(pending.end(), nodes_[node].reads.begin(), nodes_[node].reads.end());
        pending.insert(pending.end(), nodes_[node].results.begin(), nodes_[node].results.end());
      }
    }
  }

  /// Either accepts the group, or leaves out at least one of its nodes.
  bool accept(const Group& group) {
    const size_t before = left_count_;
    const Subgraph subgraph = subgraph_of(group);
    for (const Ort::ConstValueInfo value : subgraph.inputs) require_passable(place_of(value), group);
    for (const Ort::ConstValueInfo value : subgraph.outputs) require_passable(place_of(value), group);
    if (left_count_ != before) return false;
    try {
      if (subgraph.outputs.empty()) refuse("nothing reads its results");
      try_import(group, subgraph);
      accepted_.insert(group);
      return true;
    } catch (const std::exception& error) {
      if (left_count_ != before) return false;
      for (const size_t node : group) leave(node, error.what());
      return false;
    }
  }

  void try_import(const Group& group, const Subgraph& subgraph) {
    auto refused = [&](const char* name, const char* reason) {
      for (auto [found, end] = by_name_.equal_range(name); found != end; ++found) {
        if (std::ranges::binary_search(group, found->second)) leave(found->second, reason);
      }
    };
    const auto relay = [](void* context, const char* name, const char* reason) {
      (*static_cast<decltype(refused)*>(context))(name, reason);
    };
    detail::check(isorun_model_check(to_model(graph_, subgraph, Weights::Borrowed).get(), relay, &refused));
  }

  std::string report() const {
    constexpr size_t kNodesShown = 3;
    if (left_count_ == 0) return "";
    std::map<std::string, std::vector<Ort::ConstNode>> by_reason;
    for (const Node& node : nodes_) {
      if (node.state == State::Left) by_reason[node.reason].push_back(node.handle);
    }
    std::string text = "isorun leaves " + std::to_string(left_count_) + " of " + std::to_string(nodes_.size()) +
                       " nodes to ONNX Runtime:";
    for (const auto& [reason, nodes] : by_reason) {
      for (size_t i = 0; i < std::min(nodes.size(), kNodesShown); ++i) {
        text += (i == 0 ? "\n  \"" : ", \"") + name_of(nodes[i]) + "\" (" + nodes[i].GetOperatorType() + ")";
      }
      if (nodes.size() > kNodesShown) text += " and " + std::to_string(nodes.size() - kNodesShown) + " more";
      text += ": " + reason;
    }
    return text;
  }

  Ort::ConstGraph graph_;
  bool is_on_host_;
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::unordered_map<std::string, size_t> places_;
  /// For the name of a node at any depth, the node of this graph that holds it.
  std::unordered_multimap<std::string, size_t> by_name_;
  std::set<Group> accepted_;
  size_t left_count_ = 0;
};

}  // namespace

Partition partition(Ort::ConstGraph graph, bool is_on_host) { return Partitioner(graph, is_on_host).run(); }

}  // namespace isorun::ort
