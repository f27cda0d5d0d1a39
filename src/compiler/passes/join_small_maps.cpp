#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

constexpr int64_t kMostElements = 8192;
/// Fewer are left where they are, and may join their neighbours.
constexpr size_t kFewestMaps = 8;
/// In elements. Each part starts where the widest vector may.
constexpr int64_t kAlignment = 64;

int64_t fixed_size(const Value& value) { return product(value.shape).as_int().value_or(-1); }

/// The places in the body of the small Maps that need only inputs and each other, by how many such Maps lie before
/// them and then by their type.
using Rounds = std::map<std::pair<int, DType>, std::vector<size_t>>;

Rounds find_small_maps(const Function& function) {
  const std::vector<bool> escapes = find_escaping_uses(function);
  // An input of open size may be readable only after a Check.
  std::unordered_map<ValueId, int> ready_after;
  for (const ValueId id : function.body.parameters) {
    if (fixed_size(function.values[id]) >= 0) ready_after[id] = 0;
  }
  Rounds rounds;
  for (size_t place = 0; place < function.body.nodes.size(); ++place) {
    const Node& node = function.body.nodes[place];
    if (!node.is<Map>() || escapes[node.results[0]] || node.as<Map>()->element.contains(ExprKind::Symbol)) continue;
    const Value& result = function.values[node.results[0]];
    if (const int64_t size = fixed_size(result); size <= 0 || size > kMostElements || !is_float(result.type)) continue;
    int round = 0;
    for (const ValueId id : uses_of(node)) {
      const auto found = ready_after.find(id);
      const int needed = found != ready_after.end() ? found->second : function.values[id].constant ? 0 : INT_MAX;
      round = std::max(round, needed);
    }
    if (round == INT_MAX) continue;
    ready_after[node.results[0]] = round + 1;
    rounds[{round, result.type}].push_back(place);
  }
  // What follows a round that stays would have to move before it.
  auto last = std::ranges::find_if(rounds, [](const auto& round) { return round.second.size() < kFewestMaps; });
  rounds.erase(last, rounds.end());
  return rounds;
}

class Joiner {
 public:
  explicit Joiner(Function& function) : function_(function) {}

  /// Makes `node` read the parts of the tensors that have been joined so far.
  void redirect(Node& node) const {
    change_element_exprs(node, [&](const Expr& e) { return redirected(e); });
  }

  Node join(std::span<const Node* const> maps) {
    std::vector<int64_t> starts = {0};
    std::vector<int> origins;
    for (const Node* map : maps) {
      const int64_t size = fixed_size(function_.values[map->results[0]]);
      starts.push_back(starts.back() + (size + kAlignment - 1) / kAlignment * kAlignment);
      merge_origins(origins, map->origins);
    }
    const ValueId whole = add_value(function_, function_.values[maps[0]->results[0]].type, {starts.back()});
    Node joined = make_map(function_, whole, origins, [&](const Exprs& position) {
      Expr element;
      for (size_t i = maps.size(); i-- > 0;) {
        const Map& map = *maps[i]->as<Map>();
        const Shape& shape = function_.values[maps[i]->results[0]].shape;
        const Expr place = position[0] - starts[i];
        const Expr part =
            predicated(substitute(map.element, map.axes, delinearize(place, shape)), in_range(place, product(shape)));
        element = element.defined() ? select(lt(position[0], starts[i + 1]), part, element) : part;
      }
      return element;
    });
    joined.as<Map>()->is_stored = true;
    for (size_t i = 0; i < maps.size(); ++i) parts_[maps[i]->results[0]] = {whole, starts[i]};
    return joined;
  }

  bool has_joined(const Node& node) const { return node.is<Map>() && parts_.contains(node.results[0]); }

 private:
  Expr redirected(const Expr& expr) const {
    ExprMap moved;
    for (const Expr& old : collect(expr, ExprKind::Load)) {
      const auto found = parts_.find(static_cast<ValueId>(old.id()));
      if (found == parts_.end()) continue;
      const auto [whole, start] = found->second;
      const Expr place = redirected(linearize(old.position(), function_.values[old.id()].shape));
      moved[old] = load_of(function_, whole, {place + start}, redirected(old.predicate()));
    }
    return moved.empty() ? expr : substitute(expr, moved);
  }

  Function& function_;
  /// For each Map's result, the tensor that now holds it, and from where.
  std::unordered_map<ValueId, std::pair<ValueId, int64_t>> parts_;
};

}  // namespace

void join_small_maps(Function& function, size_t most_inputs) {
  const Rounds rounds = find_small_maps(function);
  if (rounds.empty()) return;
  Joiner joiner(function);
  std::vector<Node> nodes;
  for (const auto& [round, places] : rounds) {
    std::vector<const Node*> maps;
    std::set<ValueId> inputs;
    for (const size_t place : places) {
      Node& map = function.body.nodes[place];
      joiner.redirect(map);
      const std::vector<ValueId> uses = uses_of(map);
      if (!maps.empty() && inputs.size() + uses.size() > most_inputs) {
        nodes.push_back(joiner.join(std::exchange(maps, {})));
        inputs.clear();
      }
      maps.push_back(&map);
      inputs.insert(uses.begin(), uses.end());
    }
    nodes.push_back(joiner.join(maps));
  }
  for (Node& node : function.body.nodes) {
    if (!joiner.has_joined(node)) nodes.push_back(std::move(node));
  }
  function.body.nodes = std::move(nodes);
  for_each_block(function.body, [&](Block& block) {
    for (Node& node : block.nodes) joiner.redirect(node);
  });
}

}  // namespace isorun::compiler::passes
