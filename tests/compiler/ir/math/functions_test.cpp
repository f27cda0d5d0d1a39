#include "compiler/ir/math/functions.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <random>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

using Real = long double;
constexpr double kInfinity = HUGE_VAL;
constexpr Real kHalfPi = 1.57079632679489661923132169163975144L;

/// Runs an expression of variables 0 and 1, with MulAdd fused or not.
class Interpreter {
 public:
  explicit Interpreter(const Expr& e) { add(math::expand_math(e)); }

  Bits run(Bits x, Bits y, bool fused) {
    Step* const steps = steps_.data();
    const size_t count = steps_.size();
    for (Step* s = steps; s != steps + count; ++s) {
      if (s->kind == ExprKind::Variable) s->value = s->in[0] == 0 ? x : y;
      if (s->kind != ExprKind::Scalar) continue;
      const Bits a = steps[s->in[0]].value;
      const Bits b = steps[s->in[1]].value;
      const Bits c = steps[s->in[2]].value;
      s->value = !fused && s->op == ScalarOp::MulAdd ? unfused_mul_add(s->type, a, b, c)
                                                     : apply(s->op, s->type, s->operand, a, b, c);
    }
    return steps_.back().value;
  }

 private:
  struct Step {
    ExprKind kind;
    ScalarOp op;
    DType type;
    DType operand;
    size_t in[3];
    Bits value;
  };

  static Bits unfused_mul_add(DType type, Bits a, Bits b, Bits c) {
    return apply(ScalarOp::Add, type, type, apply(ScalarOp::Mul, type, type, a, b), c);
  }

  size_t add(const Expr& e) {
    if (const auto found = places_.find(e); found != places_.end()) return found->second;
    Step step = {.kind = e.kind(), .type = e.type()};
    if (e.is_constant()) {
      step.value = e.bits();
    } else if (e.kind() == ExprKind::Variable) {
      step.in[0] = e.id();
    } else {
      step.op = e.op();
      step.operand = operand_type(e);
      for (size_t i = 0; i < e.operands().size(); ++i) step.in[i] = add(e.operand(i));
    }
    steps_.push_back(step);
    return places_[e] = steps_.size() - 1;
  }

  std::vector<Step> steps_;
  std::unordered_map<Expr, size_t, ExprHasher> places_;
};

struct Function {
  const char* name;
  Expr (*build)(const Expr&, const Expr&);
  Real (*reference)(Real, Real);
  /// In units in the last place, as docs/using/numerics.md states it.
  double bound;
  bool binary = false;
  /// Results below the least normal number may be zero.
  bool may_flush = false;
};

#define UNARY(name, bound)                                                                                            \
  Function {                                                                                                          \
    #name, [](const Expr& x, const Expr&) { return math::name(x); }, [](Real x, Real) { return std::name(x); }, bound \
  }
#define BINARY(name, bound)                                                        \
  Function {                                                                       \
    #name, math::name, [](Real x, Real y) { return std::name(x, y); }, bound, true \
  }

template <int Twice>
Function constant_power(const char* name) {
  return {name,
          [](const Expr& x, const Expr&) { return math::pow(x, constant(x.type(), Twice / 2.0)); },
          [](Real x, Real) { return std::pow(x, Twice / 2.0L); },
          4,
          false,
          Twice < 0};
}

const Function kFunctions[] = {
    UNARY(exp, 1.5),
    UNARY(expm1, 2),
    UNARY(log, 1.5),
    UNARY(log1p, 2),
    UNARY(tanh, 3),
    UNARY(erf, 3),
    UNARY(erfc, 6),
    UNARY(sin, 1.5),
    UNARY(cos, 1.5),
    UNARY(tan, 3.5),
    UNARY(atan, 2),
    UNARY(asin, 3.5),
    UNARY(acos, 3.5),
    UNARY(sinh, 3.5),
    UNARY(cosh, 3.5),
    UNARY(asinh, 3),
    UNARY(acosh, 3),
    UNARY(atanh, 3),
    UNARY(ceil, 0),
    UNARY(trunc, 0),
    BINARY(atan2, 2.5),
    BINARY(pow, 1),
    BINARY(fmod, 0),
    {"sigmoid", [](const Expr& x, const Expr&) { return math::sigmoid(x); },
     [](Real x, Real) { return 1 / (1 + std::exp(-x)); }, 3, false, true},
    constant_power<0>("pow_zero"),
    constant_power<1>("pow_half"),
    constant_power<6>("pow_three"),
    constant_power<8>("pow_four"),
    constant_power<-6>("pow_minus_three"),
    constant_power<-8>("pow_minus_four"),
};

double round_to(DType type, Real value) {
  return type == DType::F32 ? static_cast<float>(value) : static_cast<double>(value);
}

/// Infinite where a NaN, an infinity or the sign of a zero is wrong.
double error_in_ulps(DType type, double got, Real exact, bool may_flush) {
  const double expected = round_to(type, exact);
  if (std::isnan(got) || std::isnan(expected)) return std::isnan(got) == std::isnan(expected) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(expected)) return kInfinity;
  if (std::isinf(got) || std::isinf(expected) || exact == 0) return got == expected ? 0 : kInfinity;
  const int least_exponent = (type == DType::F32 ? FLT_MIN_EXP : DBL_MIN_EXP) - 1;
  if (may_flush && got == 0 && std::ilogb(exact) < least_exponent) return 0;
  const int digits = type == DType::F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
  return std::ldexp(std::fabs(got - exact), digits - 1 - std::max(std::ilogb(exact), least_exponent));
}

std::vector<double> special_values(DType type) {
  const bool single = type == DType::F32;
  // The floats that lie nearest to a multiple of pi / 2.
  const double hardest_angle = single ? 0x1.f37c8ap95 : 0x1.6ac5b262ca1ffp849;
  const double largest = single ? FLT_MAX : DBL_MAX;
  const double least_normal = single ? FLT_MIN : DBL_MIN;
  const double least = single ? FLT_TRUE_MIN : DBL_TRUE_MIN;
  const double epsilon = single ? FLT_EPSILON : DBL_EPSILON;
  std::vector<double> values;
  for (const double magnitude : {0.0,
                                 least,
                                 3 * least,
                                 least_normal,
                                 epsilon,
                                 0.5,
                                 1 - epsilon / 2,
                                 1.0,
                                 1 + epsilon,
                                 2.0,
                                 2.5,
                                 3.0,
                                 88.5,
                                 89.25,
                                 103.0,
                                 709.5,
                                 710.25,
                                 744.0,
                                 1 / epsilon + 1,
                                 4 / epsilon,
                                 hardest_angle,
                                 largest,
                                 kInfinity,
                                 std::nan("")}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return values;
}

class Sampler {
 public:
  explicit Sampler(DType type) : type_(type) {}

  double next() {
    switch (random_() % 6) {
      case 0: return to_double(type_, random_() >> (64 - bit_width(type_)));
      case 1: return uniform(1);
      case 2: return uniform(6);
      case 3: return std::ldexp(uniform(1), static_cast<int>(random_() % 24) - 12);
      case 4: return 1 + std::ldexp(uniform(1), -static_cast<int>(random_() % 24));
      default: return static_cast<double>(kHalfPi * std::round(uniform(500)));
    }
  }

  /// An exponent that takes `base` anywhere in the type's range.
  double exponent_for(double base) { return uniform(type_ == DType::F32 ? 104 : 745) / std::log(std::fabs(base)); }

 private:
  double uniform(double limit) { return std::uniform_real_distribution<double>(-limit, limit)(random_); }

  DType type_;
  std::mt19937_64 random_;
};

/// ISORUN_MATH_SAMPLES asks for a longer search.
int sample_count() {
  const char* text = std::getenv("ISORUN_MATH_SAMPLES");
  return text != nullptr ? std::atoi(text) : 3000;
}

std::vector<std::pair<double, double>> arguments_for(const Function& function, DType type) {
  std::vector<std::pair<double, double>> arguments;
  for (const double x : special_values(type)) {
    for (const double y : function.binary ? special_values(type) : std::vector{0.0}) arguments.emplace_back(x, y);
  }
  Sampler sampler(type);
  for (int i = sample_count(); i > 0; --i) {
    const double x = round_to(type, sampler.next());
    arguments.emplace_back(x, round_to(type, i % 2 == 0 ? sampler.next() : sampler.exponent_for(x)));
  }
  return arguments;
}

class MathTest : public testing::TestWithParam<Function> {
 protected:
  static Expr call(DType type) { return GetParam().build(variable(0, type), variable(1, type)); }

  static void check_bound(DType type) {
    const Function& function = GetParam();
    Interpreter interpreter(call(type));
    double worst = 0;
    for (const auto& [x, y] : arguments_for(function, type)) {
      const Real exact = function.reference(x, y);
      for (const bool fused : {false, true}) {
        const double got = to_double(type, interpreter.run(from_double(type, x), from_double(type, y), fused));
        const double error = error_in_ulps(type, got, exact, function.may_flush);
        ASSERT_LE(error, function.bound) << std::hexfloat << "at " << x << ", " << y << (fused ? " fused" : "")
                                         << ": got " << got << " for " << exact;
        worst = std::max(worst, error);
      }
    }
    RecordProperty("worst_ulps", std::to_string(worst));
  }
};

TEST_P(MathTest, KeepsItsBoundInF32) { check_bound(DType::F32); }

TEST_P(MathTest, KeepsItsBoundInF64) {
  if (LDBL_MANT_DIG <= DBL_MANT_DIG) GTEST_SKIP() << "long double is too short to judge f64";
  check_bound(DType::F64);
}

TEST_P(MathTest, NeedsNoWideTypeInF32) {
  visit(math::expand_math(call(DType::F32)), [](const Expr& e) {
    EXPECT_LE(bit_width(e.type()), 32) << to_string(e);
    return true;
  });
}

TEST_P(MathTest, RoundsOnceInF16) {
  Interpreter narrow(call(DType::F16));
  Interpreter wide(call(DType::F32));
  const auto widen = [](Bits bits) { return apply(ScalarOp::Cast, DType::F32, DType::F16, bits); };
  for (Bits x = 0; x < 0x7c00; x += 0x123) {
    const Bits y = from_double(DType::F16, 1.75);
    EXPECT_EQ(narrow.run(x, y, false),
              apply(ScalarOp::Cast, DType::F16, DType::F32, wide.run(widen(x), widen(y), false)));
  }
}

TEST_P(MathTest, FoldsConstants) {
  const Expr x = constant(DType::F32, 1);
  const Expr y = constant(DType::F32, 0.3);
  const Expr folded = math::expand_math(GetParam().build(x, y));
  ASSERT_TRUE(folded.is_constant());
  EXPECT_EQ(folded.bits(), Interpreter(call(DType::F32)).run(x.bits(), y.bits(), true));
}

INSTANTIATE_TEST_SUITE_P(All, MathTest, testing::ValuesIn(kFunctions),
                         [](const auto& info) { return info.param.name; });

double evaluate(const Expr& e) { return to_double(e.type(), math::expand_math(e).bits()); }

TEST(Math, WholePowersAreExact) {
  for (const DType type : {DType::F32, DType::F64}) {
    Interpreter power(math::pow(variable(0, type), variable(1, type)));
    for (int base = -40; base <= 40; ++base) {
      double exact = base;
      for (int exponent = 1; exponent < 24 && std::fabs(exact) < 0x1p24; ++exponent, exact *= base) {
        for (const bool fused : {false, true}) {
          EXPECT_EQ(to_double(type, power.run(from_int(type, base), from_int(type, exponent), fused)), exact);
        }
      }
    }
  }
}

TEST(Math, SaturatingFunctionsReachOneAndNeverPassIt) {
  for (const DType type : {DType::F32, DType::F64}) {
    for (const auto function : {math::tanh, math::erf, math::sigmoid}) {
      EXPECT_EQ(evaluate(function(constant(type, 50))), 1);
      Interpreter interpreter(function(variable(0, type)));
      for (int i = 0; i < 2000; ++i)
        EXPECT_LE(to_double(type, interpreter.run(from_double(type, i / 50.0), 0, true)), 1);
    }
  }
}

TEST(Math, ClassifiesAndCopiesSignsInEveryWidth) {
  for (const DType type : {DType::F16, DType::BF16, DType::F32, DType::F64}) {
    EXPECT_TRUE(math::is_nan(constant(type, std::nan(""))).is_true());
    EXPECT_TRUE(math::is_nan(constant(type, kInfinity)).is_false());
    EXPECT_TRUE(math::is_inf(constant(type, -kInfinity)).is_true());
    EXPECT_TRUE(math::is_inf(constant(type, std::nan(""))).is_false());
    EXPECT_EQ(evaluate(math::copysign(constant(type, 2), constant(type, -0.0))), -2);
    EXPECT_EQ(evaluate(math::copysign(constant(type, -2), constant(type, 3))), 2);
  }
}

/// Runs a function of one F32.
auto evaluator(Expr (*function)(const Expr&)) {
  return [interpreter = Interpreter(function(variable(0, DType::F32)))](double x, bool fused = true) mutable {
    return to_double(DType::F32, interpreter.run(from_double(DType::F32, x), 0, fused));
  };
}

TEST(ErfForHalf, IsCloseAndReachesItsLimits) {
  auto at = evaluator(math::erf_for_half);
  for (int step = 1; step < 8 * 1024; ++step) {
    const double x = step / 1024.0;
    for (const bool fused : {false, true}) ASSERT_NEAR(at(x, fused) / std::erf(x), 1, 0x1p-14) << x;
  }
  for (double x = 3.5; x < 1e39; x *= 1.1) ASSERT_EQ(at(-x), -1) << x;
  EXPECT_EQ(at(0), 0);
  EXPECT_EQ(at(kInfinity), 1);
  EXPECT_TRUE(std::isnan(at(NAN)));
}

TEST(ErfPlusOne, IsCloseAndReachesItsLimits) {
  auto at = evaluator(math::erf_plus_one);
  for (int step = -5 * 8192; step < 5 * 8192; ++step) {
    const double x = step / 8192.0;
    for (const bool fused : {false, true}) ASSERT_NEAR(at(x, fused), std::erfc(-x), 0x1p-22) << x;
  }
  for (double x = 4; x < 1e39; x *= 1.1) {
    ASSERT_EQ(at(-x), 0) << x;
    ASSERT_EQ(at(x), 2) << x;
  }
  EXPECT_EQ(at(0), 1);
  EXPECT_EQ(at(-kInfinity), 0);
  EXPECT_TRUE(std::isnan(at(NAN)));
}

TEST(ExpForSoftmax, IsCloseAndKeepsTheSpecialValues) {
  auto at = evaluator(math::exp_for_softmax);
  for (int step = 0; step < 80 * 512; ++step) {
    const double x = step / -512.0;
    for (const bool fused : {false, true}) ASSERT_NEAR(at(x, fused) / std::exp(x), 1, 0x1p-22 - x * 0x1p-23) << x;
  }
  EXPECT_EQ(at(0), 1);
  EXPECT_EQ(at(-87.75), 0);
  EXPECT_EQ(at(-kInfinity), 0);
  EXPECT_TRUE(std::isnan(at(NAN)));
}

TEST(ExpForHalf, IsCloseAndKeepsTheSpecialValues) {
  auto at = evaluator(math::exp_for_half);
  for (int step = 0; step < 86 * 256; ++step) {
    const double x = step / -256.0;
    for (const bool fused : {false, true}) ASSERT_NEAR(at(x, fused) / std::exp(x), 1, 0x1p-15) << x;
  }
  EXPECT_EQ(at(0), 1);
  EXPECT_EQ(at(-87.75), 0);
  EXPECT_EQ(at(-kInfinity), 0);
  EXPECT_TRUE(std::isnan(at(NAN)));
}

}  // namespace
}  // namespace isorun::compiler
