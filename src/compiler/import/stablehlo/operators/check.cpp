// The comparisons of StableHLO's own tests, with the tolerances of its reference interpreter.
#include "compiler/import/stablehlo/constants.h"
#include "compiler/import/stablehlo/registry.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/floats.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr double kTolerance = 1e-4;
// The custom calls have no attributes.
constexpr double kToleranceOfCall = 1e-3;
constexpr int64_t kUlpsOfCall = 3;

using Matches = FunctionRef<Expr(const Expr&, const Expr&)>;

/// It counts the elements that match, so that a device which computes nothing fails.
Results expect(Context& c, const std::string& fault, Matches matches) {
  Tensor got = c.input(0);
  Tensor want = c.attributes.find("value") != nullptr ? constant_value(c) : c.input(1);
  ops::require_same_type({got, want});
  if (c.operands[0].is_complex) {
    for (Tensor* parts : {&got, &want}) *parts = ops::reinterpret_elements(c.b, *parts, DType::F32);
  }
  ops::require_shape(c.b, want, got.shape, "the expected value");
  const Expr total = got.elements();
  c.b.check(le(total, INT32_MAX), "{} elements are too many to compare", {total});
  const auto combine = [](const Exprs& x, const Exprs& y) { return Exprs{x[0] + y[0], min(x[1], y[1])}; };
  const Exprs init{int_constant(DType::I32, 0), int_constant(DType::I32, INT32_MAX)};
  const Tensors found = c.b.reduce({}, {total}, {init, combine}, [&](const Position&, const Position& offset) {
    const Position p = delinearize(offset[0], got.shape);
    const Expr is_match = matches(got.at(p), want.at(p));
    return Exprs{cast(DType::I32, is_match), select(is_match, init[1], cast(DType::I32, offset[0]))};
  });
  const Expr right = c.b.read_ints(found[0])[0];
  const Exprs first = delinearize(c.b.read_ints(found[1], {.low = 0})[0], got.shape);
  c.b.check(eq(right, total), "{} of {} elements " + fault + "; the first is at " + ops::shape_pattern(first.size()),
            ops::joined({total - right, total}, first));
  return {};
}

void require_inexact(const Context& c) {
  const Tensor value = c.input(0);
  if (!c.operands[0].is_complex) ops::require_float(value, "the value");
}

Results expect_equal(Context& c) {
  return expect(c, "differ", [](const Expr& x, const Expr& y) { return eq(x, y); });
}

Results expect_near(Context& c, double tolerance) {
  require_inexact(c);
  return expect(c, isorun::format("differ by more than {}", tolerance), [&](const Expr& x, const Expr& y) {
    const Expr distance = abs(ops::widen(x) - ops::widen(y));
    return eq(x, y) | (math::is_nan(x) & math::is_nan(y)) | le(distance, math::like(distance, tolerance));
  });
}

Results expect_close(Context& c, int64_t least, int64_t most) {
  require_inexact(c);
  const std::string fault = least > 0 ? isorun::format("are not {} to {} ULP apart", least, static_cast<uint64_t>(most))
                                      : isorun::format("differ by more than {} ULP", most);
  return expect(c, fault, [&](const Expr& x, const Expr& y) {
    const auto rank = [](const Expr& e) {
      const Expr key = ops::total_order_key(e);
      return select(lt(key, 0), key + 1, key);
    };
    const DType word = unsigned_of_size(rank(x).type());
    const Bits farthest = highest_value(word);
    const Expr apart = cast(word, max(rank(x), rank(y)) - min(rank(x), rank(y)));
    const Expr is_same = eq(x, y) | (math::is_nan(x) & math::is_nan(y));
    const Expr are_finite = math::is_finite(ops::widen(x)) & math::is_finite(ops::widen(y));
    const Expr ulps = select(are_finite, apart, select(is_same, 0, constant_bits(word, farthest)));
    const auto bound = [&](int64_t value) { return constant_bits(word, std::min(static_cast<Bits>(value), farthest)); };
    return ge(ulps, bound(least)) & le(ulps, bound(most));
  });
}

}  // namespace

void add_check_operators(Registry& registry) {
  for (const std::string_view name : {"check.expect_eq", "check.expect_eq_const", "@check.expect_eq"}) {
    registry.add(name, expect_equal);
  }
  for (const std::string_view name : {"check.expect_almost_eq", "check.expect_almost_eq_const"}) {
    registry.add(name, [](Context& c) { return expect_near(c, c.attributes.real_at("tolerance", kTolerance)); });
  }
  registry.add("@check.expect_almost_eq", [](Context& c) { return expect_near(c, kToleranceOfCall); });
  registry.add("check.expect_close", [](Context& c) {
    return expect_close(c, c.attributes.integer_at("min_ulp_difference", 0),
                        c.attributes.integer_at("max_ulp_difference", 1));
  });
  registry.add("@check.expect_close", [](Context& c) { return expect_close(c, 0, kUlpsOfCall); });
}

}  // namespace isorun::compiler::import::stablehlo
