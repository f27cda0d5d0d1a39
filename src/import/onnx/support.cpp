#include "import/onnx/support.h"

#include <map>
#include <set>

#include "import/onnx/graph_lowering.h"
#include "import/onnx/registry.h"

namespace isorun::import::onnx {
namespace {

constexpr size_t kNodesShown = 3;

std::string_view shown_domain(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

std::string list_nodes(const std::vector<std::string_view>& names) {
  const auto shown = std::span(names).first(std::min(names.size(), kNodesShown));
  const std::string text = join(shown, ", ", [](std::string_view name) { return isorun::format("\"{}\"", name); });
  if (names.size() == 1) return "node " + text;
  if (names.size() == shown.size()) return "nodes " + text;
  return isorun::format("nodes {} and {} more", text, names.size() - shown.size());
}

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

  /// The names of the nodes, by operator.
  std::map<std::string, std::vector<std::string_view>> unsupported;

 private:
  void visit(const Graph& graph, const Function* function) {
    for (const Node& node : graph.nodes) {
      if (const Function* callee = model_.callee(node)) {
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
          "the model uses opset {} of {}, and the newest that isorun knows is {}; export it for that or an older one",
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

void require_supported_operators(const Model& model) {
  const Survey survey(model);
  if (survey.unsupported.empty()) return;
  const std::string lines = join(survey.unsupported, "\n  ", [](const auto& entry) {
    return isorun::format("{} in {}", entry.first, list_nodes(entry.second));
  });
  if (survey.unsupported.size() == 1) user_error("unsupported operator {}", lines);
  user_error("{} unsupported operators:\n  {}", survey.unsupported.size(), lines);
}

}  // namespace isorun::import::onnx
