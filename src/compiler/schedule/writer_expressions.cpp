// The Writer's lowering of expressions to Kernel IR.
#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

constexpr int64_t kLaneId = -1;

bool is_lane(const Expr& e) { return e.kind() == ExprKind::Axis && e.id() == kLaneId; }

/// Only the device can compute such a call, even of constants.
bool calls_native(const Expr& e) {
  return std::ranges::any_of(collect(e, ExprKind::Math), [](const Expr& call) {
    return call.id() >= static_cast<int64_t>(MathFunction::NativeExp2);
  });
}

}  // namespace

Expr lane_axis(int count) { return axis(kLaneId, count); }

int lanes_of(const Expr& e) {
  const Exprs axes = collect(e, ExprKind::Axis);
  const auto lane = std::ranges::find_if(axes, is_lane);
  return lane == axes.end() ? 1 : static_cast<int>(*lane->extent().as_int());
}

Value Writer::lower(const Expr& e) {
  Cache& cache = e.contains(ExprKind::Load) ? loaded_ : pure_;
  if (const auto found = cache.find(e); found != cache.end()) return found->second;
  const Value result = lower_new(e);
  return cache[e] = result;
}

Value Writer::lower_new(const Expr& e) {
  const DType type = kernel_type(e.type());
  if (e.is_constant()) {
    if (e.type() != DType::Index) return ir_.constant({type}, e.bits());
    return ir_.index(std::clamp<int64_t>(*e.as_int(), lowest_value(type), highest_value(type)));
  }
  if (e.is_host_value() && !calls_native(e)) return lower_argument(e);
  if (is_lane(e)) {
    Values numbers;
    for (int64_t i = 0; i < *e.extent().as_int(); ++i) numbers.push_back(ir_.index(i));
    return ir_.build(numbers);
  }
  switch (e.kind()) {
    case ExprKind::Load: {
      const Access access = lower_access(e.position()[0], e.predicate(), 1);
      return ir_.load(memory_of(static_cast<int>(e.id())), access.position, access.lanes, access.mask,
                      access.alignment);
    }
    case ExprKind::Scalar: {
      if (const Value mask = lower_lane_test(e); mask.defined()) return mask;
      if (type == DType::Bool && e.is(ScalarOp::And) && !target_.has_workgroups()) return lower_conjunction(e);
      Values operands;
      for (const Expr& operand : e.operands()) operands.push_back(lower(operand));
      if (e.op() == ScalarOp::Cast) return ir_.cast(type, operands[0]);
      if (e.op() == ScalarOp::Bitcast) return ir_.bitcast(type, operands[0]);
      return ir_.scalar(e.op(), std::move(operands));
    }
    case ExprKind::Math: return lower_native(e);
    case ExprKind::Sum: return lower_sum(e);
    case ExprKind::Product: return lower_term(e, 1);
    case ExprKind::FloorDiv:
    case ExprKind::FloorMod: return lower_division(e);
    default: internal_error("kernel {} has no value for {}", kernel_.name, to_string(e));
  }
}

Value Writer::lower_native(const Expr& call) {
  using enum kernel::NativeFunction::Kind;
  Values operands;
  for (const Expr& operand : call.operands()) operands.push_back(lower(operand));
  return native(call.id() == static_cast<int64_t>(MathFunction::NativeDivide) ? Divide : Exp2, std::move(operands));
}

Value Writer::native(kernel::NativeFunction::Kind kind, Values operands) {
  const int lanes = std::max(ir_.type(operands.front()).lanes, ir_.type(operands.back()).lanes);
  for (Value& operand : operands) operand = ir_.splat(operand, lanes);
  return ir_.append({.op = kernel::Op::Native, .attribute = kernel::NativeFunction{kind}, .operands = operands},
                    {{DType::F32, lanes}})[0];
}

Value Writer::lower_argument(const Expr& e) {
  // Narrow values travel as 32 bits, which every device can receive.
  const DType type = kernel_type(e.type());
  const DType passed = byte_size(type) >= 4 ? type : is_float(type) ? DType::F32 : DType::I32;
  launch_.arguments.push_back(cast(passed, e));
  return ir_.cast(type, ir_.add_argument(passed));
}

Value Writer::lower_term(const Expr& monomial, int64_t coefficient) {
  Expr scale = coefficient;
  Values factors;
  for (const Expr& factor : monomial.kind() == ExprKind::Product ? monomial.operands() : Exprs{monomial}) {
    if (factor.is_host_value()) {
      scale = scale * factor;
    } else {
      factors.push_back(lower(factor));
    }
  }
  if (scale.as_int() != 1) factors.push_back(scale.is_constant() ? ir_.index(coefficient) : lower(scale));
  std::ranges::stable_sort(factors, {}, [&](Value value) { return ir_.depth(value); });
  Value result = factors[0];
  for (const Value factor : std::span(factors).subspan(1)) result = ir_.scalar(ScalarOp::Mul, {result, factor});
  return result;
}

Value Writer::lower_sum(const Expr& e) {
  // Terms that differ in their host factors alone, as in i * (n + 2), take one multiplication.
  Expr on_host = 0;
  std::vector<std::pair<Expr, Expr>> scaled;
  for (size_t i = 0; i < e.operands().size(); ++i) {
    const Expr& monomial = e.operand(i);
    Expr scale = e.coefficients()[i];
    Expr rest = 1;
    for (const Expr& factor : monomial.kind() == ExprKind::Product ? monomial.operands() : Exprs{monomial}) {
      (factor.is_host_value() ? scale : rest) = (factor.is_host_value() ? scale : rest) * factor;
    }
    const auto found = std::ranges::find(scaled, rest, &std::pair<Expr, Expr>::first);
    if (rest.is_constant()) {
      on_host = on_host + scale;
    } else if (found == scaled.end()) {
      scaled.emplace_back(rest, scale);
    } else {
      found->second = found->second + scale;
    }
  }
  Values terms;
  if (!on_host.is_constant()) terms.push_back(lower(on_host));
  for (const auto& [rest, scale] : scaled) {
    terms.push_back(scale.is_constant() ? lower_term(rest, *scale.as_int())
                                        : ir_.scalar(ScalarOp::Mul, {lower(rest), lower(scale)}));
  }
  // Outer terms come first, so that their sum leaves the loop. The offset comes last, to fold into an address.
  std::ranges::stable_sort(terms, {}, [&](Value value) { return std::pair(ir_.type(value).lanes, ir_.depth(value)); });
  if (e.offset() != 0) terms.push_back(ir_.index(e.offset()));
  Value result = terms[0];
  for (const Value term : std::span(terms).subspan(1)) result = ir_.scalar(ScalarOp::Add, {result, term});
  return result;
}

Value Writer::lower_division(const Expr& e) {
  const bool wants_quotient = e.kind() == ExprKind::FloorDiv;
  const Value a = lower(e.operand(0));
  const int64_t fixed = e.operand(1).as_int().value_or(0);
  const auto divisor = static_cast<uint64_t>(fixed);
  if (fixed > 0 && fixed <= INT32_MAX && std::has_single_bit(divisor)) {
    return wants_quotient ? ir_.scalar(ScalarOp::Shr, {a, ir_.index(std::countr_zero(divisor))})
                          : ir_.scalar(ScalarOp::And, {a, ir_.index(fixed - 1)});
  }
  const Value b = lower(e.operand(1));
  const Interval top = e.operand(0).interval();
  const Interval bottom = e.operand(1).interval();
  if (top.low < 0 || bottom.low < 0)
    return lower(wants_quotient ? floor_div(wrap(a), wrap(b)) : floor_mod(wrap(a), wrap(b)));

  const DType type = std::max(top.high, bottom.high) <= INT32_MAX ? DType::U32 : unsigned_of_size(kernel_.index_type);
  const Value quotient =
      ir_.cast(kernel_.index_type, ir_.scalar(ScalarOp::Div, {ir_.cast(type, a), ir_.cast(type, b)}));
  return wants_quotient ? quotient : ir_.scalar(ScalarOp::Sub, {a, ir_.scalar(ScalarOp::Mul, {quotient, b})});
}

// The tests of single values are joined first, and those of lanes apart from them, so that masks can be shared.
Value Writer::lower_conjunction(const Expr& e) {
  Exprs tests = conjuncts_of(e);
  std::ranges::sort(tests, [](const Expr& a, const Expr& b) { return a.hash() < b.hash(); });
  Values values;
  for (const Expr& test : tests) values.push_back(lower(test));
  std::ranges::stable_sort(values, {}, [&](Value value) { return ir_.depth(value); });
  Value shared;
  Value by_lane;
  for (const Value value : values) {
    Value& all = ir_.type(value).lanes == 1 ? shared : by_lane;
    all = all.defined() ? ir_.scalar(ScalarOp::And, {all, value}) : value;
  }
  if (shared.defined() && by_lane.defined()) return ir_.scalar(ScalarOp::And, {shared, by_lane});
  return shared.defined() ? shared : by_lane;
}

// The lanes are compared in 32 bits, which takes half the registers, and with a constant vector.
Value Writer::lower_lane_test(const Expr& e) {
  constexpr int64_t kLongestStride = 1 << 16;
  if (kernel_.index_type != DType::I64 || !e.is(ScalarOp::Le) || operand_type(e) != DType::Index) return {};
  const int lanes = lanes_of(e);
  const auto margin = lanes > 1 ? split_affine(e.operand(1) - e.operand(0), lane_axis(lanes)) : std::nullopt;
  const int64_t stride = margin ? margin->stride.as_int().value_or(0) : 0;
  if (stride == 0 || std::abs(stride) > kLongestStride) return {};
  Values least;
  for (int lane = 0; lane < lanes; ++lane) least.push_back(lower(int_constant(DType::I32, -stride * lane)));
  const Expr base = cast(DType::I32, clamp(margin->base, INT32_MIN, INT32_MAX));
  return ir_.scalar(ScalarOp::Le, {ir_.build(least), lower(base)});
}

Writer::Access Writer::lower_access(const Expr& address, const Expr& predicate, int least_lanes) {
  Access access{.lanes = least_lanes};
  if (!predicate.is_true()) {
    access.mask = lower(predicate);
    access.lanes = std::max(access.lanes, ir_.type(access.mask).lanes);
  }
  const Exprs axes = collect(address, ExprKind::Axis);
  if (const auto lane = std::ranges::find_if(axes, is_lane); lane != axes.end()) {
    const auto affine = split_affine(address, *lane);
    if (affine && affine->stride.as_int() == 1 && ir_.type(lower(affine->base)).lanes == 1) {
      constexpr uint64_t kMostAlignment = 16;
      access.position = lower(affine->base);
      access.lanes = static_cast<int>(*lane->extent().as_int());
      access.alignment = 1 << std::countr_zero(static_cast<uint64_t>(known_divisor(affine->base)) | kMostAlignment);
      return access;
    }
  }
  access.position = lower(address);
  access.lanes = std::max(access.lanes, ir_.type(access.position).lanes);
  access.position = ir_.splat(access.position, access.lanes);
  return access;
}

}  // namespace isorun::compiler::schedule
