// Makes a function say all that decides its bits, so that later passes and generators have nothing left to choose but
// the order of sums.
#include <cmath>

#include "compiler/ir/expr/fixed_order.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

Expr with_one_nan(const Expr& x) {
  return is_float(x.type()) ? select(math::is_nan(x), constant(x.type(), NAN), x) : x;
}

/// expand_math has a definition of its own for 1 / (1 + exp(x)), and fusion may or may not bring those parts together.
/// So it takes effect now, within a node, and an absolute value hides the other exponentials from it.
Expr settle_logistics(const Expr& e) {
  const Expr settled = transform(e, ExprKind::Scalar, [](const Expr& part) {
    return part.is(ScalarOp::Div) && part.operand(0).is_constant() ? math::expand_math(part) : part;
  });
  return transform(settled, ExprKind::Math, [](const Expr& call) {
    return static_cast<MathFunction>(call.id()) == MathFunction::Exp ? abs(call) : call;
  });
}

Expr pin_element(const Expr& e) {
  return settle_logistics(transform(e, ExprKind::Scalar, [](const Expr& part) {
    return part.is(ScalarOp::Bitcast) ? bitcast(part.type(), with_one_nan(part.operand(0))) : part;
  }));
}

class ArithmeticPinner {
 public:
  explicit ArithmeticPinner(Function& function) : function_(function), escapes_(find_escaping_uses(function)) {}

  void run() {
    for_each_block(function_.body, [&](Block& block) {
      expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) { pin(node, nodes); });
      pin_constant_results(block);
    });
  }

 private:
  void pin(Node& node, std::vector<Node>& nodes) {
    change_element_exprs(node, [](const Expr& e) { return pin_element(e); });
    if (auto* contract = node.as<Contract>()) contract->hints = {};
    if (auto* map = node.as<Map>(); map != nullptr && escapes_[node.results[0]] && !copies_finished(*map)) {
      map->element = with_one_nan(map->element);
    }
    // These two write in place. A Scatter whose combiner no generator recognises also applies its updates one by one.
    if (auto* scatter = node.as<Scatter>()) scatter->combine = with_one_nan(scatter->combine);
    if (auto* serial = node.as<Serial>()) {
      for (Write& write : serial->writes) write.value = with_one_nan(write.value);
    }
    std::vector<Node> finishers = finish_results(node);
    nodes.push_back(std::move(node));
    std::ranges::move(finishers, std::back_inserter(nodes));
  }

  bool copies_finished(const Map& map) const {
    const Expr& source = map.element;
    return source.kind() == ExprKind::Load && escapes_[source.id()] && !function_.values[source.id()].constant;
  }

  /// Gives the Maps that now make the results of a node that computes several elements together.
  std::vector<Node> finish_results(Node& node) {
    std::vector<Node> maps;
    if (!node.is<Reduce, Contract, Scan, Sort>()) return maps;
    for (size_t i = 0; i < node.results.size(); ++i) {
      const ValueId result = node.results[i];
      const DType type = function_.values[result].type;
      // Which of two zeros is the greatest depends on the order of asking.
      const bool drops_sign = node.is<Reduce>() && !is_order_sensitive({node.as<Reduce>()->combine[i]});
      if (!is_float(type) || !(drops_sign || escapes_[result])) continue;
      const ValueId raw = node.results[i] = add_value(function_, type, function_.values[result].shape);
      maps.push_back(make_map(function_, result, node.origins, [&](const Exprs& at) {
        const Expr value = load_of(function_, raw, at);
        const Expr finished = drops_sign ? value + constant(type, 0) : value;
        return escapes_[result] ? with_one_nan(finished) : finished;
      }));
    }
    return maps;
  }

  /// A constant may have been computed by any processor, or on the device when the module is loaded.
  void pin_constant_results(Block& block) {
    for (ValueId& result : block.results) {
      const Value value = function_.values[result];
      if (!value.constant || !is_float(value.type)) continue;
      const ValueId source = std::exchange(result, add_value(function_, value.type, value.shape));
      block.nodes.push_back(make_map(function_, result, {},
                                     [&](const Exprs& at) { return with_one_nan(load_of(function_, source, at)); }));
    }
  }

  Function& function_;
  std::vector<bool> escapes_;
};

}  // namespace

void pin_arithmetic(Function& function) { ArithmeticPinner(function).run(); }

}  // namespace isorun::compiler::passes
