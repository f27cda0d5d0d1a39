#include "compiler/ir/expr/quantized.h"

#include <cmath>

namespace isorun::compiler {
namespace {

bool is_narrow(DType type) { return is_integer(type) && bit_width(type) <= 8; }

/// Whether `type` holds every narrow integer, and every difference of two.
bool is_roomy(DType type) { return type == DType::I16 || type == DType::I32 || type == DType::F32; }

/// `e` before a cast that keeps its value, if it was a narrow integer.
Expr before_widening(const Expr& e) {
  if (!e.is(ScalarOp::Cast)) return e;
  const Expr& source = e.operand(0);
  const bool is_field = source.type() == DType::I32 && source.is(ScalarOp::And) && e.type() == DType::F32;
  return (is_narrow(source.type()) && is_roomy(e.type())) || is_field ? source : e;
}

/// The range of a whole constant, a narrow integer, or a field of at most 8 bits.
std::optional<Interval> range_of(const Expr& e) {
  if (e.is_constant()) {
    const double value = to_double(e.type(), e.bits());
    if (std::fabs(value) > UINT8_MAX || value != std::floor(value)) return std::nullopt;
    return Interval{static_cast<int64_t>(value), static_cast<int64_t>(value)};
  }
  if (is_narrow(e.type())) {
    return Interval{static_cast<int64_t>(lowest_value(e.type())), static_cast<int64_t>(highest_value(e.type()))};
  }
  const int64_t mask = e.is(ScalarOp::And) && e.type() == DType::I32 ? e.operand(1).as_int().value_or(0) : 0;
  return mask > 0 && mask <= UINT8_MAX ? std::optional(Interval{0, mask}) : std::nullopt;
}

std::optional<Quantized> match_centered(const Expr& e) {
  const bool subtracts = e.is(ScalarOp::Sub) && is_roomy(e.type());
  const Expr value = before_widening(subtracts ? e.operand(0) : e);
  const auto range = range_of(value);
  if (!range || !value.contains(ExprKind::Load)) return std::nullopt;
  return Quantized{value, *range, subtracts ? before_widening(e.operand(1)) : Expr()};
}

}  // namespace

bool Quantized::has_plain_zero_point() const {
  if (!zero_point.defined()) return true;
  const auto zeros = range_of(zero_point);
  return zeros && zeros->low >= range.low && zeros->high <= range.high;
}

Expr Quantized::zero_point_as(DType type) const {
  return zero_point.defined() ? cast(type, zero_point) : constant(type, 0);
}

std::optional<Quantized> match_quantized(const Expr& element) {
  if (!element.is(ScalarOp::Mul) || element.type() != DType::F32) return match_centered(element);
  for (const size_t side : {0, 1}) {
    if (auto parts = match_centered(element.operand(side))) {
      parts->scale = element.operand(1 - side);
      return parts;
    }
  }
  return std::nullopt;
}

}  // namespace isorun::compiler
