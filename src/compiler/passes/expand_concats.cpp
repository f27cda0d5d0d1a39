#include <map>

#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Every element tests each part, so longer lists are joined in rounds.
constexpr size_t kMostParts = 8;

Node join(const Function& function, const Node& node, ValueId result, std::span<const ValueId> parts) {
  const Concat& concat = *node.as<Concat>();
  return make_map(function, result, node.origins, [&](const Exprs& position) {
    const Expr& along = position[concat.dimension];
    Expr end = function.values[result].shape[concat.dimension];
    Expr element;
    for (size_t i = parts.size(); i-- > 0;) {
      const Expr start = end - function.values[parts[i]].shape[concat.dimension];
      Exprs inside = position;
      inside[concat.dimension] = along - start;
      const Expr part = load_of(function, parts[i], inside, le(start, along) & lt(along, end));
      element = element.defined() ? select(lt(along, end), part, element) : part;
      end = start;
    }
    return element;
  });
}

/// The runs of parts that are joined already, by their dimension. Lists that grow from layer to layer share them.
using Joined = std::map<std::pair<int, std::vector<ValueId>>, ValueId>;

void expand(Function& function, const Node& node, Joined& known, std::vector<Node>& nodes) {
  const Concat& concat = *node.as<Concat>();
  std::vector<ValueId> parts = concat.parts;
  while (parts.size() > kMostParts) {
    std::vector<ValueId> joined;
    for (size_t first = 0; first < parts.size(); first += kMostParts) {
      const auto run = std::span(parts).subspan(first, std::min(kMostParts, parts.size() - first));
      const auto [place, is_new] = known.try_emplace({concat.dimension, {run.begin(), run.end()}});
      if (is_new) {
        Value whole = function.values[node.results[0]];
        Expr& length = whole.shape[concat.dimension] = 0;
        for (const ValueId part : run) length = length + function.values[part].shape[concat.dimension];
        place->second = add_value(function, whole.type, whole.shape);
        nodes.push_back(join(function, node, place->second, run));
      }
      joined.push_back(place->second);
    }
    parts = std::move(joined);
  }
  nodes.push_back(join(function, node, node.results[0], parts));
}

}  // namespace

void expand_concats(Function& function) {
  for_each_block(function.body, [&](Block& block) {
    Joined known;
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (node.is<Concat>()) {
        expand(function, node, known, nodes);
      } else {
        nodes.push_back(std::move(node));
      }
    });
  });
}

}  // namespace isorun::compiler::passes
