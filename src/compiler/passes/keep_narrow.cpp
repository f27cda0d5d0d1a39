// Makes the readers of a dequantised tensor read the integers instead.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/blocked_weights.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/unsigned_activations.h"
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

/// Whether a Map computes many floats from stored bytes that are fewer than twice as many, as block formats do.
bool decodes_weights(const Function& function, const Node& node) {
  constexpr int64_t kLeastWeights = 1 << 10;
  const auto* map = node.as<Map>();
  if (map == nullptr || !is_float(map->element.type()) || map->element.kind() == ExprKind::Load) return false;
  int64_t bytes = 0;
  bool reads_integers = false;
  for (const ValueId id : uses_of(node)) {
    const ConstantPtr& data = function.values[id].constant;
    if (!data) return false;
    bytes += static_cast<int64_t>(data->byte_count());
    reads_integers = reads_integers || (is_integer(data->type()) && byte_size(data->type()) == 1);
  }
  const int64_t count = product(function.values[node.results[0]].shape).as_int().value_or(0);
  return reads_integers && count >= kLeastWeights && bytes < 2 * count;
}

/// An 8-bit float of the kind that matrix units take, and its scale.
struct ScaledFloat {
  Expr value;
  Expr scale;
};

std::optional<ScaledFloat> match_scaled_float(Expr element) {
  const auto is_widened = [](const Expr& e) {
    return e.is(ScalarOp::Cast) && e.operand(0).kind() == ExprKind::Load &&
           (operand_type(e) == DType::F8E4M3FN || operand_type(e) == DType::F8E5M2);
  };
  if (element.type() != DType::F32 && !is_half(element.type())) return std::nullopt;
  if (element.is(ScalarOp::Cast) && operand_type(element) == DType::F32) element = Expr(element.operand(0));
  if (is_widened(element)) return ScaledFloat{element.operand(0), constant(DType::F32, 1)};
  for (const size_t side : {0, 1}) {
    if (element.is(ScalarOp::Mul) && is_widened(element.operand(side)))
      return ScaledFloat{element.operand(side).operand(0), element.operand(1 - side)};
  }
  return std::nullopt;
}

bool widens_floats(const Node& node) { return node.is<Map>() && match_scaled_float(node.as<Map>()->element); }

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

  /// Whether a scale or zero point can leave the sum over `inner`. Where the predicate fails, its position may be out
  /// of range.
  bool is_common(const Expr& parameter, const Exprs& inner) const {
    return !parameter.defined() ||
           (!depends_on_any(parameter, inner) && !depends_on_any(parameter, collect(predicate, ExprKind::Axis)));
  }

  bool is_scaled_integer(const Exprs& inner) const {
    return parts && parts->has_plain_zero_point() && is_common(parts->scale, inner);
  }
};

class Narrower {
 public:
  Narrower(Function& function, const NarrowProducts& products) : function_(function), products_(products) {}

  void run(Block& block) {
    signed_copies_.clear();
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (node.is<Contract>()) return narrow_contraction(node, nodes);
      if (node.is<Map, Reduce>()) read_integers(node);
      if (products_.fp8 && widens_floats(node)) float_sources_[node.results[0]] = *node.as<Map>();
      if (dequantizes(function_, node)) sources_[node.results[0]] = with_uniform_zero(*node.as<Map>());
      if (decodes_weights(function_, node)) sources_.emplace(node.results[0], *node.as<Map>());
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
    if (products_.centered && !operand.predicate.is_true() && is_byte && parts.value.kind() == ExprKind::Load &&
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

  /// The operand as a byte, which is signed unless it `may_be_unsigned`.
  ByteFactor as_byte(const Operand& operand, bool may_be_unsigned, const Node& node, std::vector<Node>& nodes) {
    const Quantized& parts = *operand.parts;
    const Expr zero = parts.zero_point_as(DType::I32);
    if (parts.value.type() == DType::I8 || (parts.value.type() == DType::U8 && may_be_unsigned))
      return {parts.value, zero, operand.predicate};
    const int shift = parts.range.high > INT8_MAX ? -INT8_MIN : 0;
    const auto shifted = [&](const Expr& e) { return cast(DType::I8, cast(DType::I32, e) - shift); };
    const Expr& value = parts.value;
    if (value.kind() != ExprKind::Load || !value.predicate().is_true())
      return {shifted(value), zero - shift, operand.predicate};
    // The copy is a constant, or joins the kernel that makes the tensor.
    const auto source = static_cast<ValueId>(value.id());
    const auto [copy, is_new] = signed_copies_.try_emplace(source);
    if (is_new) {
      copy->second = add_value(function_, DType::I8, function_.values[source].shape);
      Node map = make_map(function_, copy->second, node.origins,
                          [&](const Exprs& at) { return shifted(load_of(function_, source, at)); });
      const ConstantPtr& folded = function_.values[copy->second].constant =
          constant_over(function_, map.as<Map>()->axes, map.as<Map>()->element);
      if (!folded) nodes.push_back(std::move(map));
    }
    return {load_of(function_, copy->second, {value.position().begin(), value.position().end()}), zero - shift,
            operand.predicate};
  }

  /// Lets `node` sum in `type`, and makes its result from each sum by `finish`, whose other loads are over the node's
  /// axes.
  void finish_sums(Node& node, DType type, std::vector<Node>& nodes, FunctionRef<Expr(const Expr&)> finish) const {
    const Exprs& axes = node.as<Contract>()->axes;
    const ValueId result = node.results[0];
    const ValueId sums = node.results[0] = add_value(function_, type, function_.values[result].shape);
    const Expr element = finish(load_of(function_, sums, axes));
    nodes.push_back(node);
    nodes.push_back(
        make_map(function_, result, node.origins, [&](const Exprs& at) { return substitute(element, axes, at); }));
  }

  void sum_whole_numbers(Node& node, const Operand& input, const Operand& weights, DType type,
                         std::vector<Node>& nodes) {
    Contract& op = *node.as<Contract>();
    Expr excess = constant(DType::I32, 0);
    if (type == DType::I32 && products_.signed_bytes && input.is_common(input.parts->zero_point, op.inner) &&
        weights.is_common(weights.parts->zero_point, op.inner)) {
      // Two operands that are not weights may yet change places.
      const std::array factors = {as_byte(input, products_.unsigned_bytes && is_weight(weights.element), node, nodes),
                                  as_byte(weights, false, node, nodes)};
      excess = multiply_bytes(function_, node, factors, nodes);
    } else {
      op.lhs = centered(input, node, nodes);
      op.rhs = centered(weights, node, nodes);
    }
    if (type == DType::F32) {
      op.lhs = as_real(op.lhs);
      op.rhs = precomputed(as_real(op.rhs), node, nodes);
    }
    op.hints.has_small_weights = products_.centered && are_small(op.rhs);
    Expr scale = constant(DType::F32, 1);
    for (const Expr& part : {input.parts->scale, weights.parts->scale}) scale = part.defined() ? scale * part : scale;
    scale = precomputed(scale, node, nodes);

    const DType wanted = function_.values[node.results[0]].type;
    finish_sums(node, type, nodes, [&](const Expr& sum) {
      if (type == DType::F32) return wanted == DType::I32 ? whole_number(sum) : sum * scale;
      return wanted == DType::I32 ? sum - excess : cast(DType::F32, sum - excess) * scale;
    });
  }

  /// False, with nothing done, unless both operands are 8-bit floats whose scales can leave the sum.
  bool sum_small_floats(Node& node, std::vector<Node>& nodes) const {
    Contract& op = *node.as<Contract>();
    Exprs values;
    Expr scale = constant(DType::F32, 1);
    for (const Expr& e : {op.lhs, op.rhs}) {
      const auto found = e.kind() == ExprKind::Load ? float_sources_.find(e.id()) : float_sources_.end();
      if (found == float_sources_.end()) return false;
      const Operand operand{substitute(found->second.element, found->second.axes, e.position()), e.predicate()};
      const auto parts = match_scaled_float(operand.element);
      if (!parts || !operand.is_common(parts->scale, op.inner)) return false;
      values.push_back(cast(DType::F32, predicated(parts->value, operand.predicate)));
      scale = scale * parts->scale;
    }
    if (function_.values[node.results[0]].type != DType::F32) return false;
    op.lhs = values[0];
    op.rhs = values[1];
    scale = precomputed(scale, node, nodes);
    finish_sums(node, DType::F32, nodes, [&](const Expr& sum) { return sum * scale; });
    return true;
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

  /// Whether a schedule can take `weights` as they are stored.
  bool stays_narrow(const Contract& op, const Operand& weights, const Operand& input) const {
    Exprs inner = op.inner;
    std::erase_if(inner, [](const Expr& axis) { return axis.is_constant(); });
    const bool has_columns = std::ranges::any_of(op.axes, [&](const Expr& axis) {
      return depends_on(weights.element, axis) && !depends_on(input.element, axis);
    });
    const auto match = inner.size() == 1 && has_columns && weights.predicate.is_true()
                           ? match_blocked_weights(weights.element, inner[0], products_.least_block)
                           : std::nullopt;
    // A mixture of experts loads its choice among the weights.
    const auto is_stored = [&](const Expr& load) { return function_.values[load.id()].constant != nullptr; };
    return match && std::ranges::any_of(collect(match->code, ExprKind::Load), is_stored);
  }

  void narrow_contraction(Node& node, std::vector<Node>& nodes) {
    if (sum_small_floats(node, nodes)) return;
    Contract& op = *node.as<Contract>();
    const std::array operands = {operand_of(op.lhs), operand_of(op.rhs)};
    const size_t side = is_weight(operands[0].element) && !is_weight(operands[1].element) ? 0 : 1;
    const Operand& weights = operands[side];
    const Operand& input = operands[1 - side];
    const DType wanted = function_.values[node.results[0]].type;
    const bool is_plain = wanted == DType::F32 || std::ranges::none_of(operands, [](const Operand& operand) {
                            return is_float(operand.element.type());
                          });
    const bool sums_integers = products_.centered || products_.signed_bytes || products_.is_reproducible;
    const bool is_wanted =
        (sums_integers && is_weight(weights.element)) || (products_.signed_bytes && wanted == DType::I32);
    if (weights.parts && is_wanted && is_plain && (wanted == DType::F32 || wanted == DType::I32)) {
      const bool has_columns = std::ranges::any_of(op.axes, [&](const Expr& axis) {
        return depends_on(weights.element, axis) && !depends_on(input.element, axis);
      });
      if (const auto type = exact_type(op.inner, input, weights, wanted, has_columns)) {
        return sum_whole_numbers(node, input, weights, *type, nodes);
      }
    }
    if (wanted == DType::F32 && stays_narrow(op, weights, input)) (side == 0 ? op.lhs : op.rhs) = weights.element;
    nodes.push_back(std::move(node));
  }

  Function& function_;
  NarrowProducts products_;
  /// The Maps that dequantise, by result.
  std::unordered_map<int64_t, Map> sources_;
  std::unordered_map<int64_t, Map> float_sources_;
  /// In the present block, by the tensor that each is a copy of.
  std::unordered_map<ValueId, ValueId> signed_copies_;
};

}  // namespace

void keep_narrow(Function& function, const NarrowProducts& products) {
  const auto is_narrow = [&](const Value& value) {
    return bit_width(value.type) <= 8 && (is_integer(value.type) || (is_float(value.type) && products.fp8));
  };
  if (std::ranges::none_of(function.values, is_narrow)) return;
  inline_views_and_fold(
      function, products.centered && !products.is_reproducible ? 0 : kMaxExtent, [&](const Node& map) {
        return dequantizes(function, map) || decodes_weights(function, map) || (products.fp8 && widens_floats(map));
      });
  prune(function);
  if (!products.is_reproducible) {
    trim_windows(function);
    if (products.unsigned_bytes) store_activations_unsigned(function);
  }
  Narrower narrower(function, products);
  for_each_block(function.body, [&](Block& block) { narrower.run(block); });
  prune(function);
}

}  // namespace isorun::compiler::passes
