#pragma once

#include <map>
#include <set>

#include "tools/harness/onnx/fields.h"
#include "tools/protocol/value.h"

namespace isorun::tools::harness::onnx {

/// The nodes of a model's main graph, by their places in the file, and smaller models made of some of them.
class Dataflow {
 public:
  using Nodes = std::set<size_t>;

  explicit Dataflow(Bytes file);

  size_t size() const { return nodes_.size(); }
  /// `node "fc1" (MatMul)`
  std::string describe(size_t node) const;
  std::string_view operator_of(size_t node) const { return nodes_[node].text(node::kOperator); }
  std::vector<std::string> outputs(size_t node) const;
  std::optional<size_t> producer(const std::string& value) const;

  /// The values that `nodes` use and do not make, those that their subgraphs capture among them.
  std::set<std::string> needs(const Nodes& nodes) const;
  /// `node` and all that it depends on, each after its own producers.
  std::vector<size_t> ancestry(size_t node) const;
  /// The initializers whose data lies in other files.
  std::vector<std::string> external_initializers() const;

  /// The model with only these outputs, whose types are left open.
  Bytes with_outputs(const std::vector<std::string>& names) const;
  /// A model of `nodes` alone. What they need is one of `inputs`, one of `constants`, or an initializer of this model.
  Bytes cut(const Nodes& nodes, const protocol::Values& inputs, const protocol::Values& constants,
            const protocol::Values& outputs) const;

 private:
  Bytes file_;
  Fields model_;
  Fields graph_;
  std::vector<Fields> nodes_;
  std::vector<std::set<std::string>> uses_;
  std::map<std::string, size_t> producers_;
};

}  // namespace isorun::tools::harness::onnx
