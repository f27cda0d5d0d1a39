#include "compiler/passes/unsigned_activations.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"

namespace isorun::compiler::passes {
namespace {

using namespace tensor;

/// Upper bounds on the sizes of elements. What may be infinite or NaN has none.
class Bounds {
 public:
  using Bound = std::optional<double>;

  explicit Bounds(const Function& function) : function_(function) {}

  /// Nodes must come in order.
  void add(const Node& node) {
    if (const auto* map = node.as<Map>()) tensors_[node.results[0]] = of(map->element);
    const auto* contract = node.as<Contract>();
    const auto terms = contract != nullptr ? product(extents_of(contract->inner)).as_int() : std::nullopt;
    if (!terms) return;
    const Bound lhs = of(contract->lhs);
    const Bound rhs = of(contract->rhs);
    if (lhs && rhs)
      tensors_[node.results[0]] =
          checked(function_.values[node.results[0]].type, *lhs * *rhs * static_cast<double>(*terms));
  }

  Bound of(const Expr& e) {
    if (e.is_constant()) return checked(e.type(), std::fabs(to_double(e.type(), e.bits())));
    if (!is_float(e.type())) return std::ldexp(1.0, bit_width(e.type()));
    if (e.kind() == ExprKind::Load) return of_tensor(static_cast<ValueId>(e.id()));
    if (e.kind() != ExprKind::Scalar || e.tree_size() > kMostPositionSize) return std::nullopt;
    const Bound last = of(e.operands().back());
    if (!last || e.is(ScalarOp::Cast) || e.is(ScalarOp::RoundEven)) return last ? checked(e.type(), *last + 1) : last;
    const Bound first = e.operands().size() > 1 ? of(e.operands().end()[-2]) : std::nullopt;
    if (!first) return first;
    switch (e.op()) {
      case ScalarOp::Add:
      case ScalarOp::Sub: return checked(e.type(), *first + *last);
      case ScalarOp::Mul: return checked(e.type(), *first * *last);
      case ScalarOp::Div: return e.operand(1).is_constant() ? checked(e.type(), *first / *last) : std::nullopt;
      case ScalarOp::Min:
      case ScalarOp::Max:
      case ScalarOp::Select: return std::max(*first, *last);
      default: return std::nullopt;
    }
  }

 private:
  /// The limit leaves ample room for rounding.
  static Bound checked(DType type, double size) {
    return (type == DType::F32 || !is_float(type)) && size < 1e30 ? Bound(size) : std::nullopt;
  }

  Bound of_tensor(ValueId id) {
    const auto [place, is_new] = tensors_.try_emplace(id);
    const ConstantPtr& data = function_.values[id].constant;
    if (!is_new || !data || !data->is_known() || data->type() != DType::F32) return place->second;
    std::vector<float> elements(data->elements());
    data->write_to(std::as_writable_bytes(std::span(elements)));
    double total = 0;
    for (const float element : elements) total += std::fabs(element);
    return place->second = checked(DType::F32, total);
  }

  const Function& function_;
  std::unordered_map<ValueId, Bound> tensors_;
};

bool is_lowest_byte(const Expr& e) {
  return e.defined() && e.is_constant() && to_double(e.type(), e.bits()) == INT8_MIN;
}

/// The steps above the zero point, if `element` quantises so.
std::optional<Expr> steps_of(const Expr& element) {
  if (!element.is(ScalarOp::Cast) || element.type() != DType::I8 || !element.operand(0).is(ScalarOp::Add))
    return std::nullopt;
  const Expr& sum = element.operand(0);
  return sum.operand(0).is(ScalarOp::RoundEven) && is_lowest_byte(sum.operand(1)) ? std::optional(sum.operand(0))
                                                                                  : std::nullopt;
}

/// The parts of a node that dequantises such a tensor.
std::optional<Quantized> reading_of(const Node& node) {
  const auto parts = node.is<Map>() ? match_quantized(node.as<Map>()->element) : std::nullopt;
  const bool reads_so = parts && parts->value.kind() == ExprKind::Load && parts->value.predicate().is_true() &&
                        is_lowest_byte(parts->zero_point) && parts->scale.defined() && parts->scale.is_constant() &&
                        collect(parts->value, ExprKind::Load).size() == 1;
  return reads_so ? parts : std::nullopt;
}

}  // namespace

void store_activations_unsigned(Function& function) {
  // Only what cannot be NaN is chosen. That becomes 0 in either type, and so would stand for another number.
  const std::vector<bool> escapes = find_escaping_uses(function);
  Bounds bounds(function);
  std::unordered_set<int64_t> chosen;
  for_each_block(function.body, [&](Block& block) {
    for (const Node& node : block.nodes) {
      bounds.add(node);
      const auto steps = node.is<Map>() ? steps_of(node.as<Map>()->element) : std::nullopt;
      if (steps && !escapes[node.results[0]] && bounds.of(*steps)) chosen.insert(node.results[0]);
      if (reading_of(node)) continue;
      for (const ValueId id : uses_of(node)) chosen.erase(id);
    }
  });

  for (const int64_t id : chosen) function.values[id].type = DType::U8;
  for_each_block(function.body, [&](Block& block) {
    for (Node& node : block.nodes) {
      auto* map = node.as<Map>();
      if (map == nullptr) continue;
      if (chosen.contains(node.results[0])) {
        map->element = cast(DType::U8, *steps_of(map->element));
      } else if (const auto parts = reading_of(node); parts && chosen.contains(parts->value.id())) {
        map->element = cast(DType::F32, load(parts->value.id(), DType::U8, parts->value.position())) * parts->scale;
      }
    }
  });
}

}  // namespace isorun::compiler::passes
