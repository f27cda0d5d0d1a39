// Random expressions, each built by the simplifier and worked out directly at one point.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <map>
#include <random>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

/// ISORUN_EXPR_SAMPLES asks for more.
int rounds() {
  const char* setting = std::getenv("ISORUN_EXPR_SAMPLES");
  return setting == nullptr ? 2000 : std::stoi(setting);
}

struct Sample {
  Expr expr;
  Bits bits;

  DType type() const { return expr.type(); }
  int64_t number() const { return static_cast<int64_t>(bits); }
};

Sample index_sample(const Expr& expr, int64_t value) { return {expr, static_cast<Bits>(value)}; }

Sample applied(ScalarOp op, const std::vector<Sample>& operands) {
  Exprs exprs;
  std::array<Bits, 3> bits{};
  for (const Sample& operand : operands) {
    bits[exprs.size()] = operand.bits;
    exprs.push_back(operand.expr);
  }
  const Expr result = scalar_op(op, exprs);
  return {result, apply(op, result.type(), operands.back().type(), bits[0], bits[1], bits[2])};
}

Sample converted(DType type, const Sample& a) {
  return type == a.type() ? a : Sample{cast(type, a.expr), apply(ScalarOp::Cast, type, a.type(), a.bits)};
}

class Sampler {
 public:
  explicit Sampler(int seed) : random_(seed) {
    const Sample n = leaf(symbol(0, {0, kMaxExtent}, 8), 1 + below(6));
    const Sample m = leaf(symbol(1, {0, kMaxExtent}, 8), 1 + below(4));
    leaf(symbol(2, {0, kMaxExtent}, 8), below(3));
    leaf(symbol(3, {-50, 50}, 1), below(13) - 6);
    leaf(axis(0, n.expr), below(n.number()));
    leaf(axis(1, n.expr * m.expr), below(n.number() * m.number()));
    leaf(axis(2, m.expr + 2), below(m.number() + 2));
    leaf(axis(3, 6), below(6));
    leaf(axis(4, min(n.expr, 4)), below(std::min<int64_t>(n.number(), 4)));
  }

  Bits value_of(const Expr& e) const { return substitute(e, values_).bits(); }

  /// Recent parts come back, since most rewrites need two operands to be alike.
  Sample grow(DType type, int depth) {
    if (std::vector<Sample>& made = made_[type]; !made.empty() && below(4) == 0) return pick(made);
    Sample result = depth == 0      ? fresh(type)
                    : below(5) == 0 ? converted_to(type, depth - 1)
                                    : operation(type, depth - 1);
    // Index arithmetic is exact only while nothing overflows.
    if (type == DType::Index && std::abs(result.number()) > 10'000) result = fresh(type);
    return made_[type].emplace_back(result);
  }

  DType any_type() {
    using enum DType;
    return pick<DType>({Bool, I8, U8, I16, U16, I32, U32, I64, I64, U64, F32, F64});
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(std::ssize(items))];
  }

  Sample leaf(const Expr& e, int64_t value) {
    values_[e] = value;
    return leaves_.emplace_back(index_sample(e, value));
  }

  Sample fresh(DType type) {
    if (type == DType::Index) {
      const auto number = pick<int64_t>({0, 1, 2, 2, 3, 4, 6, 12, -1, -2, -6});
      return below(3) == 0 ? index_sample(number, number) : pick(leaves_);
    }
    const double number = pick<double>({0, -0.0, 1, -1, 2, 3, 0.1, 255, 16777217, 1e30, INFINITY, -INFINITY, NAN});
    const Expr value = constant(type, number);
    if (below(3) == 0) return {value, value.bits()};
    const Expr unknown = variable(std::ssize(values_), type);
    values_[unknown] = value;
    return {unknown, value.bits()};
  }

  Sample converted_to(DType type, int depth) {
    if (type == DType::Index)
      return applied(ScalarOp::Select, {comparison(type, depth), grow(type, depth), fresh(type)});
    if (below(2) == 0) return converted(type, grow(DType::Index, depth));
    const Sample source = grow(any_type(), depth);
    return converted(type, below(4) == 0 ? converted(pick<DType>({DType::F16, DType::BF16}), source) : source);
  }

  Sample comparison(DType type, int depth) {
    using enum ScalarOp;
    if (type == DType::Bool) return applied(Eq, {grow(type, depth), grow(type, depth)});
    return applied(pick<ScalarOp>({Eq, Lt, Le}), {grow(type, depth), grow(type, depth)});
  }

  static Sample rounded_down(const Sample& a, const Sample& b, bool wants_quotient) {
    const auto quotient =
        static_cast<int64_t>(std::floor(static_cast<double>(a.number()) / static_cast<double>(b.number())));
    return wants_quotient ? index_sample(floor_div(a.expr, b.expr), quotient)
                          : index_sample(floor_mod(a.expr, b.expr), a.number() - quotient * b.number());
  }

  Sample operation(DType type, int depth) {
    using enum ScalarOp;
    if (type == DType::Bool && below(2) == 0) return comparison(below(2) == 0 ? DType::Index : any_type(), depth);
    const Sample a = grow(type, depth);
    const Sample b = grow(type, static_cast<int>(below(depth + 1)));
    if (below(8) == 0) return applied(Select, {grow(DType::Bool, depth), a, b});
    if (type == DType::Bool) return applied(pick<ScalarOp>({And, Or, Xor}), {a, b});
    if (below(10) == 0) return applied(pick<ScalarOp>({Neg, Abs}), {a});
    if (below(3) != 0) return applied(pick<ScalarOp>({Add, Add, Sub, Mul, Min, Max}), {a, b});
    if (is_float(type)) return applied(Div, {a, b});
    // A size divided by zero has no set value, even where it is held as I32 or I64.
    if (b.bits == 0) return a;
    if (type != DType::Index) return applied(pick<ScalarOp>({Div, Rem, And, Or, Xor, Shl, Shr}), {a, b});
    return below(4) == 0 ? applied(pick<ScalarOp>({Div, Rem}), {a, b}) : rounded_down(a, b, below(2) == 0);
  }

  std::mt19937_64 random_;
  ExprMap values_;
  std::vector<Sample> leaves_;
  std::map<DType, std::vector<Sample>> made_;
};

TEST(ExprProperties, IndexArithmeticKeepsItsValueWithinItsInterval) {
  for (int seed = 0; seed < rounds(); ++seed) {
    Sampler sampler(seed);
    const Sample sample = sampler.grow(DType::Index, 2 + seed % 3);
    SCOPED_TRACE(seed);
    ASSERT_EQ(static_cast<int64_t>(sampler.value_of(sample.expr)), sample.number()) << to_string(sample.expr);
    ASSERT_LE(sample.expr.interval().low, sample.number()) << to_string(sample.expr);
    ASSERT_GE(sample.expr.interval().high, sample.number()) << to_string(sample.expr);
  }
}

TEST(ExprProperties, EveryTypeKeepsItsBits) {
  for (int seed = 0; seed < rounds(); ++seed) {
    Sampler sampler(seed);
    const Sample sample = sampler.grow(sampler.any_type(), 2 + seed % 3);
    const Bits got = sampler.value_of(sample.expr);
    const auto is_nan = [&](Bits bits) { return std::isnan(to_double(sample.type(), bits)); };
    ASSERT_TRUE(got == sample.bits || (is_nan(got) && is_nan(sample.bits)))
        << seed << ": " << to_string(sample.expr) << " gives " << scalar_to_string(sample.type(), got) << ", not "
        << scalar_to_string(sample.type(), sample.bits);
  }
}

TEST(ExprProperties, DivisorsAndStridesHold) {
  for (int seed = 0; seed < rounds(); ++seed) {
    Sampler sampler(seed);
    const Sample sample = sampler.grow(DType::Index, 3);
    SCOPED_TRACE(seed);
    const int64_t divisor = known_divisor(sample.expr);
    ASSERT_EQ(divisor == 0 ? sample.number() : sample.number() % divisor, 0) << to_string(sample.expr);
    for (const Expr& along : collect(sample.expr, ExprKind::Axis)) {
      const auto affine = split_affine(sample.expr, along);
      if (!affine) continue;
      ASSERT_FALSE(depends_on(affine->base, along) || depends_on(affine->stride, along));
      ASSERT_EQ(sampler.value_of(affine->base) + sampler.value_of(affine->stride) * sampler.value_of(along),
                sample.bits);
    }
  }
}

}  // namespace
}  // namespace isorun::compiler
