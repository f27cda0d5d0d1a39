#include <unordered_set>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

class Demoter {
 public:
  Demoter(Function& function, DType type) : function_(function), type_(type) {}

  void run() {
    for_each_block(function_.body, [&](Block& block) {
      for (const Node& node : block.nodes) find_factors(node);
    });
    for_each_block(function_.body, [&](Block& block) { find_pooled(block); });
    for_each_block(function_.body, [&](Block& block) { rewrite(block); });
  }

 private:
  /// A short sum gains nothing, and is how models compute positions and angles, which need every bit.
  bool qualifies(const Node& node) const {
    constexpr int64_t kShortestSum = 8;
    const auto* op = node.as<Contract>();
    return op != nullptr && op->lhs.type() == DType::F32 && op->rhs.type() == DType::F32 &&
           product(extents_of(op->inner)).interval().high >= kShortestSum;
  }

  void find_factors(const Node& node) {
    if (!qualifies(node)) return;
    for (const Expr& operand : {node.as<Contract>()->lhs, node.as<Contract>()->rhs}) {
      const auto id = operand.kind() == ExprKind::Load ? static_cast<ValueId>(operand.id()) : -1;
      if (id < 0 || function_.values[id].constant || narrow_.contains(id)) continue;
      narrow_[id] = add_value(function_, type_, function_.values[id].shape);
    }
  }

  /// Rounding keeps the order of numbers, so a tensor that only gives its maxima to a narrow one may be narrow too.
  void find_pooled(const Block& block) {
    std::unordered_map<ValueId, int> readers;
    for (const Node& node : block.nodes) {
      for (const ValueId id : uses_of(node)) ++readers[id];
    }
    std::unordered_set<ValueId> maps;
    for (const Node& node : block.nodes) {
      if (node.is<Map>()) maps.insert(node.results[0]);
      const auto* op = node.as<Reduce>();
      if (op == nullptr || !narrow_.contains(node.results[0]) || op->combine != combiner_of(ScalarOp::Max, DType::F32))
        continue;
      const Expr& value = op->values[0];
      const Expr& read = value.is(ScalarOp::Select) && value.operand(2).is_constant() ? value.operand(1) : value;
      const auto id = read.kind() == ExprKind::Load ? static_cast<ValueId>(read.id()) : -1;
      if (maps.contains(id) && readers[id] == 1 && !narrow_.contains(id))
        narrow_[id] = add_value(function_, type_, function_.values[id].shape);
    }
  }

  void add_narrow_copies(const std::vector<ValueId>& ids, const std::vector<int>& origins, std::vector<Node>& nodes) {
    for (const ValueId id : ids) {
      if (!narrow_.contains(id)) continue;
      nodes.push_back(make_map(function_, narrow_[id], origins,
                               [&](const Exprs& position) { return cast(type_, load_of(function_, id, position)); }));
    }
  }

  /// All readers take the narrow copy, so that the wide tensor need never be stored.
  Expr read_narrow(const Expr& e) const {
    const auto found = narrow_.find(static_cast<ValueId>(e.id()));
    return found == narrow_.end() ? e : cast(DType::F32, load(found->second, type_, e.position(), e.predicate()));
  }

  void rewrite(Block& block) {
    std::vector<Node> nodes;
    add_narrow_copies(block.parameters, {}, nodes);
    for (Node& node : block.nodes) {
      const bool demotes = qualifies(node);
      if (!node.is<Bind, Serial>()) {
        change_element_exprs(node, [&](const Expr& e) {
          const Expr narrowed = transform(e, ExprKind::Load, [&](const Expr& load) { return read_narrow(load); });
          return demotes ? cast(type_, narrowed) : narrowed;
        });
      }
      const Node source{.results = node.results, .origins = node.origins};
      nodes.push_back(std::move(node));
      add_narrow_copies(source.results, source.origins, nodes);
    }
    block.nodes = std::move(nodes);
  }

  Function& function_;
  DType type_;
  std::unordered_map<ValueId, ValueId> narrow_;
};

}  // namespace

void demote_contractions(Function& function, DType type) { Demoter(function, type).run(); }

void allow_tf32(Function& function) {
  for_each_block(function.body, [](Block& block) {
    for (Node& node : block.nodes) {
      if (auto* contract = node.as<Contract>()) contract->hints.may_round_to_tf32 = true;
    }
  });
}

}  // namespace isorun::compiler::passes
