#include <algorithm>
#include <array>

#include "base/error.h"
#include "compiler/ir/expr/node.h"
#include "compiler/ir/expr/polynomial.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

bool compares(ScalarOp op) { return op == ScalarOp::Eq || op == ScalarOp::Lt || op == ScalarOp::Le; }

Expr plain(ScalarOp op, DType type, Exprs operands) {
  return adopt({.kind = ExprKind::Scalar, .type = type, .op = op, .operands = std::move(operands)});
}

/// Gives Index constants the type of the other operands, and returns that type.
DType match_types(std::string_view name, std::span<Expr> operands) {
  DType type = DType::Index;
  for (const Expr& operand : operands) {
    if (operand.type() != DType::Index) type = operand.type();
  }
  for (Expr& operand : operands) {
    if (operand.type() == type) continue;
    if (operand.type() != DType::Index || !operand.is_constant()) {
      internal_error("{} of {} and {}", name, to_string(operand.type()), to_string(type));
    }
    operand = int_constant(type, *operand.as_int());
  }
  return type;
}

bool is_not(const Expr& e) { return e.is(ScalarOp::Xor) && e.operand(1).is_true(); }

Expr simplify_select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (condition.is_constant()) return condition.is_true() ? then : otherwise;
  if (then == otherwise) return then;
  if (is_not(condition)) return select(condition.operand(0), otherwise, then);
  if (then.is(ScalarOp::Select) && then.operand(0) == condition) return select(condition, then.operand(1), otherwise);
  if (otherwise.is(ScalarOp::Select) && otherwise.operand(0) == condition) {
    return select(condition, then, otherwise.operand(2));
  }
  if (otherwise.is_false()) return condition & then;
  if (then.is_true()) return condition | otherwise;
  if (otherwise.is_constant() && otherwise.bits() == 0) {
    const bool widened = then.is(ScalarOp::Cast) && operand_type(then) != DType::F8E8M0 && then.type() != DType::F8E8M0;
    const Expr& source = widened ? then.operand(0) : then;
    if (source.kind() == ExprKind::Load && source.predicate() == condition) return then;
  }
  if (then.type() == DType::Index && condition.is(ScalarOp::Eq) && operand_type(condition) == DType::Index &&
      (condition == eq(then, otherwise))) {
    return otherwise;
  }
  return plain(ScalarOp::Select, then.type(), {condition, then, otherwise});
}

Expr simplify_bool(ScalarOp op, Expr a, Expr b) {
  if (op == ScalarOp::Eq) return !(a ^ b);
  if (op == ScalarOp::Lt) return (!a) & b;
  if (op == ScalarOp::Le) return (!a) | b;
  if (op == ScalarOp::Min || op == ScalarOp::Mul) op = ScalarOp::And;
  if (op == ScalarOp::Max || op == ScalarOp::Add) op = ScalarOp::Or;
  ISORUN_ASSERT(op == ScalarOp::And || op == ScalarOp::Or || op == ScalarOp::Xor);
  if (a.is_constant() || (!b.is_constant() && b.hash() < a.hash())) std::swap(a, b);
  if (op == ScalarOp::Xor) {
    if (a == b) return boolean(false);
    if (b.is_false()) return a;
    if (b.is_true() && a.is_constant()) return boolean(a.is_false());
    if (b.is_true() && is_not(a)) return a.operand(0);
    if (b.is_true() && a.is(ScalarOp::Le) && operand_type(a) == DType::Index) return lt(a.operand(1), a.operand(0));
    return plain(op, DType::Bool, {a, b});
  }
  if (b.is_constant()) return b.is_true() == (op == ScalarOp::And) ? a : b;
  const auto absorbs = [&](const Expr& x, const Expr& y) {
    return x.is(op) && (x.operand(0) == y || x.operand(1) == y);
  };
  if (a == b || absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  return plain(op, DType::Bool, {a, b});
}

Expr index_truncating_div(const Expr& a, const Expr& b) {
  if (a.interval().low >= 0 && b.interval().low >= 0) return index_floor_div(a, b);
  const Expr size = index_floor_div(abs(a), abs(b));
  return select(lt(a, 0) ^ lt(b, 0), -size, size);
}

Expr simplify_index(ScalarOp op, const Exprs& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  switch (op) {
    case ScalarOp::Add: return index_add(a, b, 1);
    case ScalarOp::Sub: return index_add(a, b, -1);
    case ScalarOp::Mul: return index_multiply(a, b);
    case ScalarOp::Neg: return index_add(0, a, -1);
    case ScalarOp::Abs: return max(max(a, -a), 0);
    case ScalarOp::Div: return index_truncating_div(a, b);
    case ScalarOp::Rem:
      return a.interval().low >= 0 && b.interval().low >= 0 ? index_floor_mod(a, b)
                                                            : a - b * index_truncating_div(a, b);
    case ScalarOp::Eq: return index_eq(a, b);
    case ScalarOp::Le: return index_le(a, b);
    case ScalarOp::Lt:
      if (a.as_int() == Interval{}.high || b.as_int() == Interval{}.low) return boolean(false);
      return b.is_constant() ? index_le(a, b - 1) : index_le(a + 1, b);
    case ScalarOp::Min:
    case ScalarOp::Max:
      if (provably_le(a, b)) return op == ScalarOp::Min ? a : b;
      if (provably_le(b, a)) return op == ScalarOp::Min ? b : a;
      return a.hash() < b.hash() ? plain(op, DType::Index, {a, b}) : plain(op, DType::Index, {b, a});
    default: return plain(op, DType::Index, operands);
  }
}

/// What may be added to a position, or multiply a size beside one, and leave it within the 32 bits it has on GPUs.
constexpr int64_t kMostBesidePosition = 1 << 20;

bool has_large_numbers(const Expr& e) {
  const auto is_large = [](int64_t n) { return n < -kMostBesidePosition || n > kMostBesidePosition; };
  bool found = false;
  visit(e, [&](const Expr& part) {
    const bool is_sum = part.kind() == ExprKind::Sum;
    found = found || (is_sum && (is_large(part.offset()) || std::ranges::any_of(part.coefficients(), is_large)));
    return !found;
  });
  return found;
}

/// Models do arithmetic on sizes and positions in I64 or I32. Where it cannot overflow, it is done in Index, which the
/// simplifier understands.
std::optional<Expr> lift_to_index(ScalarOp op, DType type, Exprs operands) {
  if (type != DType::I64 && type != DType::I32) return std::nullopt;
  const bool is_bitwise =
      op == ScalarOp::And || op == ScalarOp::Or || op == ScalarOp::Xor || op == ScalarOp::Shl || op == ScalarOp::Shr;
  const bool on_host = std::ranges::all_of(operands, &Expr::is_host_value);
  if (is_bitwise || (op == ScalarOp::Mul && !on_host)) return std::nullopt;
  const bool only_chooses = compares(op) || op == ScalarOp::Min || op == ScalarOp::Max || op == ScalarOp::Select;
  for (Expr& operand : std::span(operands).subspan(op == ScalarOp::Select ? 1 : 0)) {
    const bool from_index = operand.is(ScalarOp::Cast) && operand_type(operand) == DType::Index;
    if (!from_index && !operand.is_constant()) return std::nullopt;
    operand = from_index ? Expr(operand.operand(0)) : Expr(*operand.as_int());
    if (!on_host && operand.is_host_value() && has_large_numbers(operand)) return std::nullopt;
    const int64_t limit = from_index ? kMaxExtent : on_host ? int64_t{1} << 30 : kMostBesidePosition;
    const bool is_small = operand.interval().low >= -limit && operand.interval().high <= limit;
    if (!is_small && !(on_host && (from_index || only_chooses))) return std::nullopt;
  }
  // Division by zero is defined for the sized types alone.
  if ((op == ScalarOp::Div || op == ScalarOp::Rem) && !on_host && operands[1].interval().low <= 0) return std::nullopt;
  const Expr result = scalar_op(op, std::move(operands));
  return compares(op) ? result : cast(type, result);
}

/// Identities that hold for every value, signed zeros and NaN included.
std::optional<Expr> drop_identity(ScalarOp op, const Expr& a, const Expr& b) {
  const DType type = a.type();
  const auto equals = [&](const Expr& e, double value) {
    return e.is_constant() && e.bits() == from_double(type, value);
  };
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Or:
    case ScalarOp::Xor:
      if (equals(a, -0.0)) return b;
      return equals(b, -0.0) ? std::optional(a) : std::nullopt;
    case ScalarOp::Sub:
    case ScalarOp::Shl:
    case ScalarOp::Shr: return equals(b, 0) ? std::optional(a) : std::nullopt;
    case ScalarOp::Mul:
      if (equals(a, 1)) return b;
      [[fallthrough]];
    case ScalarOp::Div: return equals(b, 1) ? std::optional(a) : std::nullopt;
    case ScalarOp::Min:
    case ScalarOp::Max: {
      const Bits neutral = op == ScalarOp::Min ? highest_value(type) : lowest_value(type);
      return a == b || (b.is_constant() && b.bits() == neutral) ? std::optional(a) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

/// Whether every value of `from` is also a value of `to`.
bool widens(DType from, DType to) {
  if (from == DType::Bool) return to != DType::F8E8M0;
  if (is_float(from)) return is_float(to) && bit_width(to) >= 32 && bit_width(to) > bit_width(from);
  if (to == DType::Index || from == DType::Index) return to == DType::I64;
  return is_integer(to) && bit_width(to) > bit_width(from) && (is_signed(to) || is_unsigned(from));
}

}  // namespace

Expr scalar_op(ScalarOp op, Exprs operands) {
  ISORUN_ASSERT(op != ScalarOp::Cast && op != ScalarOp::Bitcast && static_cast<int>(operands.size()) == arity(op));
  const bool selects = op == ScalarOp::Select;
  ISORUN_ASSERT(!selects || operands[0].type() == DType::Bool);
  const DType type = match_types(to_string(op), std::span(operands).subspan(selects ? 1 : 0));
  const bool all_constant = std::ranges::all_of(operands, &Expr::is_constant);
  if (!all_constant) {
    if (auto lifted = lift_to_index(op, type, operands)) return *lifted;
  }
  if (selects) return simplify_select(operands[0], operands[1], operands[2]);

  if (is_storage_only(type)) {
    for (Expr& operand : operands) operand = cast(compute_type(type), operand);
    const Expr wide = scalar_op(op, std::move(operands));
    return compares(op) ? wide : cast(type, wide);
  }
  if (!is_float(type)) {
    if (op == ScalarOp::MulAdd) return operands[0] * operands[1] + operands[2];
    if (op == ScalarOp::Floor || op == ScalarOp::RoundEven) return operands[0];
  }
  if (type == DType::Bool) return simplify_bool(op, operands.front(), operands.back());
  const DType result = compares(op) ? DType::Bool : type;
  if (all_constant) {
    std::array<Bits, 3> bits{};
    std::ranges::transform(operands, bits.begin(), &Expr::bits);
    return constant_bits(result, apply(op, result, type, bits[0], bits[1], bits[2]));
  }
  if (compares(op) && operands[0] == operands[1] && (op == ScalarOp::Lt || !is_float(type))) {
    return boolean(op != ScalarOp::Lt);
  }
  if (operands.size() == 2) {
    if (auto kept = drop_identity(op, operands[0], operands[1])) return *kept;
  }
  if (type == DType::Index) return simplify_index(op, operands);
  return plain(op, result, std::move(operands));
}

Expr cast(DType type, const Expr& a) {
  if (a.type() == type) return a;
  if (a.is_constant()) return constant_bits(type, apply(ScalarOp::Cast, type, a.type(), a.bits()));
  if (a.is(ScalarOp::Cast)) {
    const Expr& source = a.operand(0);
    // A model that keeps a size in I32 vouches that it fits.
    const bool size_in_i32 = source.type() == DType::Index && a.type() == DType::I32 && source.is_host_value();
    if (widens(source.type(), a.type()) || size_in_i32) return cast(type, source);
  }
  if (type == DType::Bool) return ne(cast(compute_type(a.type()), a), 0);
  if (a.type() == DType::Bool && type == DType::I64) return plain(ScalarOp::Cast, type, {cast(DType::Index, a)});
  return plain(ScalarOp::Cast, type, {a});
}

Expr bitcast(DType type, const Expr& a) {
  ISORUN_ASSERT(byte_size(type) == byte_size(a.type()) && type != DType::Index && a.type() != DType::Index);
  if (a.type() == type) return a;
  if (a.is_constant()) return constant_bits(type, apply(ScalarOp::Bitcast, type, a.type(), a.bits()));
  if (a.is(ScalarOp::Bitcast) && bit_width(a.type()) >= 8) return bitcast(type, a.operand(0));
  return plain(ScalarOp::Bitcast, type, {a});
}

Expr operator+(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Div, {a, b}); }
Expr operator%(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Rem, {a, b}); }
Expr operator-(const Expr& a) { return scalar_op(ScalarOp::Neg, {a}); }
Expr operator&(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::And, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Or, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Xor, {a, b}); }
Expr operator<<(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Shl, {a, b}); }
Expr operator>>(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Shr, {a, b}); }
Expr operator!(const Expr& a) { return a ^ boolean(true); }

Expr eq(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Eq, {a, b}); }
Expr ne(const Expr& a, const Expr& b) { return !eq(a, b); }
Expr lt(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Lt, {a, b}); }
Expr le(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Le, {a, b}); }
Expr in_range(const Expr& position, const Expr& extent) { return le(0, position) & lt(position, extent); }

Expr min(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return scalar_op(ScalarOp::Max, {a, b}); }
Expr abs(const Expr& a) { return scalar_op(ScalarOp::Abs, {a}); }
Expr sqrt(const Expr& a) { return scalar_op(ScalarOp::Sqrt, {a}); }
Expr floor(const Expr& a) { return scalar_op(ScalarOp::Floor, {a}); }
Expr round_even(const Expr& a) { return scalar_op(ScalarOp::RoundEven, {a}); }
Expr mul_add(const Expr& a, const Expr& b, const Expr& c) { return scalar_op(ScalarOp::MulAdd, {a, b, c}); }

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return scalar_op(ScalarOp::Select, {condition, then, otherwise});
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (a.type() == DType::Index && b.type() == DType::Index) return index_floor_div(a, b);
  const Expr quotient = a / b;
  if (is_unsigned(quotient.type())) return quotient;
  const Expr rest = a % b;
  return select(ne(rest, 0) & (lt(rest, 0) ^ lt(b, 0)), quotient - 1, quotient);
}

Expr floor_mod(const Expr& a, const Expr& b) {
  if (a.type() == DType::Index && b.type() == DType::Index) return index_floor_mod(a, b);
  const Expr rest = a % b;
  if (is_unsigned(rest.type())) return rest;
  return select(ne(rest, 0) & (lt(rest, 0) ^ lt(b, 0)), rest + b, rest);
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

std::string_view to_string(MathFunction function) {
  constexpr std::array<std::string_view, 16> kNames = {"exp",   "expm1", "log",         "log1p",        "pow", "tanh",
                                                       "erf",   "erfc",  "sin",         "cos",          "tan", "atan",
                                                       "atan2", "fmod",  "native_exp2", "native_divide"};
  return kNames.at(static_cast<size_t>(function));
}

Expr math_call(MathFunction function, Exprs operands) {
  const DType type = match_types(to_string(function), operands);
  ISORUN_ASSERT(is_float(type));
  for (Expr& operand : operands) operand = cast(compute_type(type), operand);
  return cast(type, adopt({.kind = ExprKind::Math,
                           .type = compute_type(type),
                           .number = static_cast<int64_t>(function),
                           .operands = std::move(operands)}));
}

}  // namespace isorun::compiler
