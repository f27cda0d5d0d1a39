// Makes the readers of a dequantised tensor read the integers instead.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"

namespace isorun::compiler::passes {
namespace {

/// F32 holds every whole number below this, and whole_number converts them.
constexpr int64_t kExactInFloat = 1 << 22;

/// A Cast to I32 would have to saturate. This finds the number in the low bits of a larger float.
Expr whole_number(const Expr& real) {
  const Expr offset = constant(DType::F32, 3 * kExactInFloat);
  return bitcast(DType::I32, real + offset) - bitcast(DType::I32, offset);
}

std::vector<std::byte> bytes_of(const Constant& data) {
  std::vector<std::byte> bytes(data.byte_count());
  data.write_to(bytes);
  return bytes;
}

/// Whether a Map only widens, centres or scales narrow integers, with parameters that are fewer than they.
bool dequantizes(const Function& function, const Node& node) {
  constexpr int kMostOperations = 48;
  const auto* map = node.as<Map>();
  const auto parts = map != nullptr ? match_quantized(map->element) : std::nullopt;
  if (!parts || parts->value.kind() != ExprKind::Load || operation_count({&map->element, 1}) > kMostOperations)
    return false;
  const auto size_of = [&](int64_t id) { return estimate(product(function.values[id].shape)); };
  return std::ranges::all_of(collect(map->element, ExprKind::Load), [&](const Expr& load) {
    return load == parts->value || size_of(load.id()) < size_of(node.results[0]);
  });
}

/// A contraction's operand: `element` where `predicate` holds, and elsewhere zero.
struct Operand {
  Expr element;
  Expr predicate = boolean(true);
  std::optional<Quantized> parts;

  /// The greatest size of steps - zero.
  int64_t reach() const {
    const auto [low, high] = parts->range;
    const auto zero = parts->zero_point_as(DType::I32).as_int();
    return zero ? std::max(high - *zero, *zero - low) : high - low;
  }

  /// Whether it is a whole number times a scale that can leave the sum over `inner`.
  bool is_scaled_integer(const Exprs& inner) const {
    if (!parts || !parts->has_plain_zero_point()) return false;
    if (!parts->scale.defined()) return true;
    // Where the predicate fails, the scale's position may be out of range.
    return !depends_on_any(parts->scale, inner) && !depends_on_any(parts->scale, collect(predicate, ExprKind::Axis));
  }
};

class Narrower {
 public:
  explicit Narrower(Function& function) : function_(function) {}

  void run(Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (node.is<Contract>()) return narrow_contraction(node, nodes);
      if (node.is<Map, Reduce>()) read_integers(node);
      if (dequantizes(function_, node)) sources_[node.results[0]] = with_uniform_zero(*node.as<Map>());
      nodes.push_back(std::move(node));
    });
  }

 private:
  bool is_weight(const Expr& e) const {
    return std::ranges::all_of(collect(e, ExprKind::Load),
                               [&](const Expr& load) { return function_.values[load.id()].constant != nullptr; });
  }

  const Map* source_of(const Expr& e) const {
    const auto found = e.kind() == ExprKind::Load ? sources_.find(e.id()) : sources_.end();
    return found == sources_.end() ? nullptr : &found->second;
  }

  /// Symmetric weights often come with a zero point for each channel, all the same.
  Map with_uniform_zero(Map map) const {
    const Expr zero = match_quantized(map.element)->zero_point;
    if (!zero.defined() || zero.kind() != ExprKind::Load || !zero.predicate().is_true()) return map;
    const ConstantPtr& data = function_.values[zero.id()].constant;
    if (!data || !data->is_known() || data->elements() == 0 || byte_size(zero.type()) != 1) return map;
    const std::vector<std::byte> bytes = bytes_of(*data);
    if (std::ranges::count(bytes, bytes[0]) != std::ssize(bytes)) return map;
    map.element = substitute(map.element, {{zero, constant_bits(zero.type(), data->at(0))}});
    return map;
  }

  /// Constants are better dequantised once, but for tables of which a run reads a few rows.
  void read_integers(Node& node) const {
    change_element_exprs(node, [&](const Expr& value) {
      return transform(value, ExprKind::Load, [&](const Expr& load) {
        const Map* source = source_of(load);
        const auto is_data = [](const Expr& e) { return e.contains(ExprKind::Load); };
        if (source == nullptr || (is_weight(source->element) && std::ranges::none_of(load.position(), is_data))) {
          return load;
        }
        return element_of(*source, load);
      });
    });
  }

  Operand operand_of(const Expr& e) const {
    Operand operand{e};
    if (const Map* source = source_of(e))
      operand = {substitute(source->element, source->axes, e.position()), e.predicate()};
    operand.parts = match_quantized(operand.element);
    return operand;
  }

  /// The operand without its scale. A window that has a zero point reads a copy that is padded with it.
  Expr centered(const Operand& operand, const Node& node, std::vector<Node>& nodes) const {
    const Quantized& parts = *operand.parts;
    const Expr zero = parts.zero_point_as(DType::I16);
    const bool is_byte = bit_width(parts.value.type()) == 8;
    if (zero.as_int() == 0) return predicated(is_byte ? parts.value : cast(DType::I16, parts.value), operand.predicate);
    if (!operand.predicate.is_true() && is_byte && parts.value.kind() == ExprKind::Load &&
        parts.value.predicate().is_true() && !zero.contains(ExprKind::Axis) && !is_weight(operand.element)) {
      const Expr window = predicated(parts.value, operand.predicate);
      if (const auto padded = pad_window(function_, node.origins, window, parts.zero_point_as(window.type()), nodes)) {
        return cast(DType::I16, *padded) - zero;
      }
    }
    return predicated(cast(DType::I16, parts.value) - zero, operand.predicate);
  }

  /// Where `e` is made of constants, a load from a Map that will be folded.
  Expr precomputed(const Expr& e, const Node& node, std::vector<Node>& nodes) const {
    if (e.is_constant() || e.kind() == ExprKind::Load || e.contains(ExprKind::Symbol) || !is_weight(e)) return e;
    const Exprs axes = collect(e, ExprKind::Axis);
    if (!product(extents_of(axes)).is_constant()) return e;
    const ValueId table = add_value(function_, e.type(), extents_of(axes));
    nodes.push_back(make_map(function_, table, node.origins, [&](const Exprs& at) { return substitute(e, axes, at); }));
    return load_of(function_, table, axes);
  }

  /// Whether stored weights have only seven bits.
  bool are_small(const Expr& weights) const {
    if (weights.kind() != ExprKind::Load || weights.type() != DType::I8) return false;
    const auto is_small = [](std::byte weight) { return std::abs(static_cast<int8_t>(weight)) <= kSmallWeight; };
    const Constant& data = *function_.values[weights.id()].constant;
    return data.is_known() && std::ranges::all_of(bytes_of(data), is_small);
  }

  /// A centred operand in F32, with no detour through I16.
  static Expr as_real(const Expr& e) {
    if (e.is(ScalarOp::Select)) return select(e.operand(0), as_real(e.operand(1)), as_real(e.operand(2)));
    if (!e.is(ScalarOp::Sub)) return cast(DType::F32, e);
    return cast(DType::F32, cast(DType::I32, e.operand(0)) - cast(DType::I32, e.operand(1)));
  }

  void sum_whole_numbers(Node& node, const Operand& input, const Operand& weights, DType type,
                         std::vector<Node>& nodes) const {
    Contract& op = *node.as<Contract>();
    op.lhs = centered(input, node, nodes);
    op.rhs = centered(weights, node, nodes);
    if (type == DType::F32) {
      op.lhs = as_real(op.lhs);
      op.rhs = precomputed(as_real(op.rhs), node, nodes);
    }
    op.hints.has_small_weights = are_small(op.rhs);
    Expr scale = constant(DType::F32, 1);
    for (const Expr& part : {input.parts->scale, weights.parts->scale}) scale = part.defined() ? scale * part : scale;
    scale = precomputed(scale, node, nodes);

    const ValueId result = node.results[0];
    const DType wanted = function_.values[result].type;
    const ValueId sums = node.results[0] = add_value(function_, type, function_.values[result].shape);
    nodes.push_back(node);
    nodes.push_back(make_map(function_, result, node.origins, [&](const Exprs& at) {
      const Expr sum = load_of(function_, sums, at);
      if (wanted == DType::I32) return type == DType::I32 ? sum : whole_number(sum);
      return cast(DType::F32, sum) * substitute(scale, op.axes, at);
    }));
  }

  /// The type in which the product of two scaled integers can be summed exactly, if they are such and there is one.
  static std::optional<DType> exact_type(const Exprs& inner, const Operand& input, const Operand& weights, DType wanted,
                                         bool has_columns) {
    const auto k = product(extents_of(inner)).as_int();
    if (!k || !input.is_scaled_integer(inner) || !weights.is_scaled_integer(inner)) return std::nullopt;
    const int64_t largest = input.reach() * weights.reach();
    // A depthwise convolution has no use for dot products, and floats multiply and add in one instruction.
    if (!has_columns && *k < kExactInFloat / largest) return DType::F32;
    // A sum that the model itself takes in I32 wraps either way.
    return wanted == DType::I32 || *k <= INT32_MAX / largest ? std::optional(DType::I32) : std::nullopt;
  }

  void narrow_contraction(Node& node, std::vector<Node>& nodes) const {
    Contract& op = *node.as<Contract>();
    const std::array operands = {operand_of(op.lhs), operand_of(op.rhs)};
    const size_t side = is_weight(operands[1].element) ? 1 : 0;
    const Operand& weights = operands[side];
    const Operand& input = operands[1 - side];
    const DType wanted = function_.values[node.results[0]].type;
    const bool is_plain = wanted == DType::F32 || std::ranges::none_of(operands, [](const Operand& operand) {
                            return is_float(operand.element.type());
                          });
    if (weights.parts && is_weight(weights.element) && is_plain && (wanted == DType::F32 || wanted == DType::I32)) {
      const bool has_columns = std::ranges::any_of(op.axes, [&](const Expr& axis) {
        return depends_on(weights.element, axis) && !depends_on(input.element, axis);
      });
      if (const auto type = exact_type(op.inner, input, weights, wanted, has_columns)) {
        return sum_whole_numbers(node, input, weights, *type, nodes);
      }
      const bool is_matrix = std::ssize(op.inner) - std::ranges::count_if(op.inner, &Expr::is_constant) == 1;
      if (has_columns && is_matrix && weights.predicate.is_true()) (side == 0 ? op.lhs : op.rhs) = weights.element;
    }
    nodes.push_back(std::move(node));
  }

  Function& function_;
  /// The Maps that dequantise, by result.
  std::unordered_map<int64_t, Map> sources_;
};

}  // namespace

void keep_narrow(Function& function) {
  const auto is_narrow = [](const Value& value) { return is_integer(value.type) && bit_width(value.type) <= 8; };
  if (std::ranges::none_of(function.values, is_narrow)) return;
  inline_views_and_fold(function, true, [&](const Node& map) { return dequantizes(function, map); });
  prune(function);
  trim_windows(function);
  Narrower narrower(function);
  for_each_block(function.body, [&](Block& block) { narrower.run(block); });
  prune(function);
}

}  // namespace isorun::compiler::passes
