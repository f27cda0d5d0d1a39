#include "compiler/import/onnx/support.h"

#include <set>

#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {
namespace {

std::string_view shown_domain(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

/// Visits the main graph and the functions that it comes to call.
class Survey {
 public:
  explicit Survey(const Model& model) : model_(model) {
    visit(model.graph, nullptr);
    while (!pending_.empty()) {
      const Function* function = pending_.back();
      pending_.pop_back();
      visit(function->body, function);
    }
  }

  Unsupported unsupported;

 private:
  void visit(const Graph& graph, const Function* function) {
    for (const Node& node : graph.nodes) {
      if (const Function* callee = node.callee) {
        if (called_.insert(callee).second) pending_.push_back(callee);
      } else {
        look_up(node, opset_in(model_, function, node.domain));
      }
      for (const Attribute& attribute : node.attributes) {
        for (const Graph& subgraph : attribute.graphs) visit(subgraph, function);
      }
    }
  }

  void look_up(const Node& node, int64_t opset) {
    const std::string_view domain = shown_domain(node.domain);
    if (const std::optional<int64_t> newest = newest_opset(node.domain); newest && opset > *newest) {
      user_error(
          "the model uses opset {0} of {1}, and the newest that isorun knows is {2}; export it for that one, or "
          "convert "
          "it with onnx.version_converter.convert_version(model, {2})",
          opset, domain, *newest);
    }
    if (Registry::built_in().find(node.domain, node.op_type, opset)) return;
    const std::string version = opset > 0 ? isorun::format("opset {}", opset) : "whose opset the model does not import";
    unsupported[isorun::format("{} ({}, {})", node.op_type, domain, version)].push_back(node.name);
  }

  const Model& model_;
  std::set<const Function*> called_;
  std::vector<const Function*> pending_;
};

}  // namespace

void require_supported_operators(const Model& model, const Options& options) {
  const Unsupported unsupported = Survey(model).unsupported;
  if (options.on_refused_node) {
    for (const auto& [name, nodes] : unsupported) {
      for (const std::string_view node : nodes) options.on_refused_node(node, "unsupported operator " + name);
    }
  }
  refuse_unsupported(unsupported);
}

}  // namespace isorun::compiler::import::onnx
