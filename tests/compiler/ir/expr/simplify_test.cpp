#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {

void PrintTo(const Expr& e, std::ostream* out) { *out << to_string(e); }

namespace {

Expr size_symbol(int id) { return symbol(id, {0, kMaxExtent}, 8); }

TEST(Simplify, SumsAreCanonical) {
  const Expr a = size_symbol(0);
  const Expr b = size_symbol(1);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a + 3 - a, Expr(3));
}

TEST(Simplify, ReshapeRoundTripsVanish) {
  const Exprs shape = {size_symbol(0), 12, size_symbol(1), 64};
  const Exprs axes = make_axes(shape);
  EXPECT_EQ(delinearize(linearize(axes, shape), shape), axes);
  const Expr flat = axis(9, product(shape));
  EXPECT_EQ(linearize(delinearize(flat, shape), shape), flat);
}

TEST(Simplify, DividesBySumsOfSymbols) {
  const Exprs shape = {5, size_symbol(0) + 2, size_symbol(1) + 1};
  const Exprs axes = make_axes(shape);
  EXPECT_EQ(delinearize(linearize(axes, shape), shape), axes);
}

TEST(Simplify, TheLargestNumbersDoNotOverflow) {
  const Expr n = size_symbol(0);
  const Expr i = axis(0, 2);
  const int64_t huge = (int64_t{3} << 61) + 1;
  EXPECT_EQ(floor_mod(i + (huge - 2), huge), i + (huge - 2));
  EXPECT_EQ(known_divisor(i * Interval{}.low) % (int64_t{1} << 62), 0);
  EXPECT_EQ(known_divisor(min(n * 6, 12) * huge), huge);
}

TEST(Simplify, AProofDoesNotRestOnAProductThatOverflows) {
  const Expr width = min(symbol(0, {1, kMaxExtent * 4}, 8), kMaxExtent) * (1 << 17);
  EXPECT_FALSE(le(width, size_symbol(1)).is_constant());
}

TEST(Simplify, AlignedLanesLeaveQuotientsAndBounds) {
  const Expr block = axis(0, 96);
  const Expr lane = axis(1, 8);
  EXPECT_EQ(floor_div(block * 8 + lane, 64), floor_div(block, 8));
  EXPECT_EQ(floor_mod(block * 8 + lane, 64), floor_mod(block, 8) * 8 + lane);
  EXPECT_FALSE(depends_on(lt(block * 8 + lane, 48), lane));
  EXPECT_TRUE(depends_on(lt(block * 8 + lane, 50), lane));
}

TEST(Simplify, AxesStayBelowSymbolicExtents) {
  const Expr n = size_symbol(0);
  EXPECT_TRUE(in_range(axis(0, n), n).is_true());
  EXPECT_TRUE(lt(axis(0, min(n, 512)), n).is_true());
  EXPECT_FALSE(lt(axis(0, n) + 1, n).is_constant());
}

TEST(Simplify, AValueComparedWithItselfIsDecidedUnlessItMayBeNan) {
  const Expr whole = load(0, DType::I16, {});
  const Expr real = load(1, DType::F32, {});
  EXPECT_TRUE(lt(whole, whole).is_false());
  EXPECT_TRUE(eq(whole, whole).is_true());
  EXPECT_TRUE(lt(real, real).is_false());
  EXPECT_FALSE(le(real, real).is_constant());
}

TEST(Simplify, SizeArithmeticInI64IsUnderstood) {
  const Expr n = size_symbol(0);
  const Expr wide = cast(DType::I64, n);
  EXPECT_EQ(cast(DType::Index, wide * 6 / 3 + 1), n * 2 + 1);
  EXPECT_EQ(min(wide, int_constant(DType::I64, Interval{}.high)), wide);
}

TEST(Simplify, FloatsStayStrict) {
  const Expr x = variable(0, DType::F32);
  EXPECT_NE(x + 0, x);
  EXPECT_FALSE((x * 0).is_constant());
  EXPECT_FALSE((x - x).is_constant());
  EXPECT_FALSE(eq(x, x).is_constant());
  EXPECT_NE(cast(DType::F32, cast(DType::F16, x)), x);
  EXPECT_EQ(x * 1, x);
}

TEST(Simplify, PredicatedLoadsReadNothingOutside) {
  const Expr i = axis(0, 10);
  const Expr inside = lt(i, 4);
  const Expr restricted = predicated(load(0, DType::F32, Exprs{i}) + 1, inside);
  EXPECT_EQ(collect(restricted, ExprKind::Load).at(0).predicate(), inside);
  EXPECT_EQ(substitute(restricted, Exprs{i}, Exprs{7}), constant(DType::F32, 0));
}

/// A simplified expression beside its value worked out directly.
struct Sample {
  Expr expr;
  int64_t value;
};

int64_t rounded_down(int64_t a, int64_t b) { return static_cast<int64_t>(std::floor(static_cast<double>(a) / b)); }

TEST(Simplify, RandomIndexExpressionsKeepTheirValues) {
  std::mt19937 random(1);
  const auto pick = [&](int count) { return static_cast<int64_t>(random() % count); };
  for (int round = 0; round < 6000; ++round) {
    const Expr n = size_symbol(0);
    const int64_t size = pick(9) + 1;
    const std::vector<Sample> leaves = {
        {n, size}, {axis(0, n), pick(size)}, {axis(1, 8), pick(8)}, {axis(2, n * 12), pick(size * 12)}};
    const std::function<Sample(int)> grow = [&](int depth) -> Sample {
      if (depth == 0) return leaves[pick(4)];
      const Sample a = grow(depth - 1);
      const Sample b = grow(pick(depth));
      const int64_t c = std::vector{1, 2, 3, 4, 6, 8, 12, 24}[pick(8)];
      const Sample d = pick(3) == 0 ? Sample{n * c, size * c} : Sample{c, c};
      const int64_t quotient = rounded_down(a.value, d.value);
      switch (pick(11)) {
        case 0: return {a.expr * d.expr + b.expr, a.value * d.value + b.value};
        case 1: return {a.expr - b.expr, a.value - b.value};
        case 2: return {a.expr + (c - 5), a.value + c - 5};
        case 3: return {floor_div(a.expr, d.expr), quotient};
        case 4: return {floor_mod(a.expr, d.expr), a.value - quotient * d.value};
        case 5: return {min(a.expr, b.expr), std::min(a.value, b.value)};
        case 6: return {max(a.expr, d.expr), std::max(a.value, d.value)};
        case 7: return {select(lt(a.expr, b.expr), a.expr, d.expr), a.value < b.value ? a.value : d.value};
        case 8: return {select(eq(a.expr, d.expr), b.expr, a.expr), a.value == d.value ? b.value : a.value};
        case 9: return {a.expr / d.expr, a.value / d.value};
        default:
          return {floor_mod(a.expr, d.expr) + d.expr * floor_mod(floor_div(a.expr, d.expr), 3),
                  a.value - rounded_down(a.value, 3 * d.value) * 3 * d.value};
      }
    };
    const Sample sample = grow(4);
    ExprMap values;
    for (const Sample& leaf : leaves) values[leaf.expr] = leaf.value;
    ExprSet seen;
    visit_new_symbols(Exprs{sample.expr}, seen, [&](const Expr& symbol) {
      if (symbol.is_defined_symbol()) values[symbol] = substitute(symbol.definition(), values);
    });
    ASSERT_EQ(substitute(sample.expr, values), Expr(sample.value)) << round << ": " << to_string(sample.expr);
    ASSERT_LE(sample.expr.interval().low, sample.value);
    ASSERT_GE(sample.expr.interval().high, sample.value);
  }
}

}  // namespace
}  // namespace isorun::compiler
