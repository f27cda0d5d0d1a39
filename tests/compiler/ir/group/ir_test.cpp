#include "compiler/ir/group/ir.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "compiler/ir/expr/fresh.h"

namespace isorun::compiler::group {
namespace {

Expr element(int buffer, const Expr& address) { return load(buffer, DType::F32, {&address, 1}); }

Contraction product() {
  const Expr m = axis(0, 2);
  const Expr n = axis(1, 3);
  const Expr k = axis(2, 4);
  const Expr sum = variable(9, DType::F32);
  return {.buffers = {{DType::F32, 8}, {DType::F32, 12, true}, {DType::F32, 6}},
          .axes = {m, n},
          .inner = {k},
          .lhs = element(0, m * 4 + k),
          .rhs = element(1, k * 3 + n),
          .accumulator = sum,
          .epilogue = {{2, m * 3 + n, sum}}};
}

Contraction changed(FunctionRef<void(Contraction&)> change) {
  Contraction group = product();
  change(group);
  return group;
}

TEST(Group, AProductAndItsPlainSumAreValidAndDoTheSameWork) {
  EXPECT_NO_THROW(verify(product()));
  EXPECT_NO_THROW(verify(as_rows(product())));
  EXPECT_EQ(count_flops(product()).as_int(), 2 * 2 * 3 * 4);
  EXPECT_EQ(count_flops(as_rows(product())), count_flops(product()));
}

TEST(Group, TheVerifierFindsEachBrokenRule) {
  EXPECT_THROW(verify(changed([](Contraction& g) { g.epilogue[0].address = g.inner[0]; })), InternalError);
  EXPECT_THROW(verify(changed([](Contraction& g) { g.lhs = g.accumulator; })), InternalError);
  EXPECT_THROW(verify(changed([](Contraction& g) { g.epilogue[0].buffer = 1; })), InternalError);
  EXPECT_THROW(verify(changed([](Contraction& g) { g.rhs = element(3, 0); })), InternalError);
  EXPECT_THROW(verify(changed([](Contraction& g) { g.buffers[2].type = DType::F16; })), InternalError);
  EXPECT_THROW(verify(changed([](Contraction& g) { g.inner.push_back(g.axes[0]); })), InternalError);
}

TEST(Group, HintsChangeTheHashAndShowInTheText) {
  const Contraction hinted = changed([](Contraction& g) { g.hints.may_round_to_tf32 = true; });
  EXPECT_EQ(hash_of(product()), hash_of(product()));
  EXPECT_NE(hash_of(hinted), hash_of(product()));
  EXPECT_NE(to_string(hinted).find(" tf32\n"), std::string::npos);
}

TEST(FreshNames, NeverRepeatOneThatWasAvoided) {
  const Expr earlier = FreshNames(FreshNames::Scope::Reshape).axis(4);
  FreshNames names(FreshNames::Scope::Reshape);
  names.avoid({&earlier, 1});
  EXPECT_NE(names.axis(4), earlier);
}

}  // namespace
}  // namespace isorun::compiler::group
