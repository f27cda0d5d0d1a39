#include <gtest/gtest.h>

#include "compiler/ir/kernel/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/legalize/term.h"

namespace isorun::compiler::legalize {
namespace {

using enum DType;

/// Whether a kernel that stores `make(x, thread)`, with `x` loaded as a `type`, hides anything from the driver.
bool hides(DType type, FunctionRef<Term(Term, Term)> make, DeviceKind kind = DeviceKind::Cuda) {
  Kernel kernel{.name = "test", .threads = 32, .index_type = I32};
  Builder b(kernel);
  const Term thread(b, b.thread_id());
  const Term result = make(Term(b, b.load(b.add_memory({.element = type}), thread)), thread);
  b.store(b.add_memory({.element = result.type().element}), thread, result);
  const Kernel legal = legalize(kernel, {.kind = kind, .features = {"float16", "float64", "int64", "small-ints"}});
  verify(legal);
  return has_operation(legal.body, Op::HiddenZero);
}

Term magnitude(Term x) { return x.apply(ScalarOp::Abs); }

TEST(Guards, ComputedIntegersAreHiddenWhereTheirSignMatters) {
  EXPECT_TRUE(hides(I32, [](Term x, Term) { return max(-x, 3); }));
  EXPECT_TRUE(hides(I64, [](Term x, Term) { return (magnitude(x) | 1) < 0; }));
  EXPECT_TRUE(hides(I16, [](Term x, Term) { return (x * -1).cast(I32); }));
  EXPECT_TRUE(hides(I8, [](Term x, Term) { return equal(max(x, 0), 0); }));
  EXPECT_TRUE(hides(I32, [](Term x, Term) { return ((x ^ -1) + 1) >> 3; }));
  EXPECT_FALSE(hides(I32, [](Term x, Term) { return (-x * x + 3).cast(I8); }));
  EXPECT_FALSE(hides(U8, [](Term x, Term) { return ((x >> 4) & 15).cast(F32); }));
}

TEST(Guards, OnlyTheNegationsOfPositionsAreHidden) {
  EXPECT_FALSE(hides(I32, [](Term, Term i) { return min(max(i + (i >> 3) * -8 - 1, 0), 5); }));
  EXPECT_TRUE(hides(I32, [](Term, Term i) { return max(i * -2, -9); }));
  EXPECT_TRUE(hides(I32, [](Term, Term i) { return (i.cast(I8) + 100).cast(I32); }));
}

TEST(Guards, AMagnitudeIsHiddenUnlessItMeetsAPositiveNumber) {
  EXPECT_FALSE(hides(F32, [](Term x, Term) { return -min(magnitude(x), 4) + x; }));
  EXPECT_TRUE(hides(F32, [](Term x, Term) { return magnitude(x) > -8; }));
  EXPECT_TRUE(hides(F64, [](Term x, Term) { return -magnitude(x) < 8; }));
}

TEST(Guards, DoubtGoesRoundALoop) {
  const auto looped = [](Term x, Term count) {
    Builder& b = x.builder();
    const auto body = [&](Value, const Values& carried) {
      return Values{Term(b, carried[1]) >> 1, -Term(b, carried[1])};
    };
    return Term(b, b.loop(count, {x, x}, body)[0]);
  };
  EXPECT_TRUE(hides(I32, looped));
}

TEST(Guards, CodeThatNoDriverCompilesHasNone) {
  const auto negated = [](Term x, Term) { return max(-x, 3); };
  for (const DeviceKind kind : {DeviceKind::Vulkan, DeviceKind::Metal}) EXPECT_TRUE(hides(I32, negated, kind));
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Vm, DeviceKind::Hip, DeviceKind::Sim}) {
    EXPECT_FALSE(hides(I32, negated, kind));
  }
}

}  // namespace
}  // namespace isorun::compiler::legalize
