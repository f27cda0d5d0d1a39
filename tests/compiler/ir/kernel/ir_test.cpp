#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/ir/kernel/builder.h"

namespace isorun::compiler::kernel {
namespace {

/// Sums the vectors of a buffer. `with_dead_code` adds a load and arithmetic that nothing uses.
Kernel sum_kernel(bool with_dead_code = false) {
  Kernel kernel{.name = "sum"};
  Builder b(kernel);
  const int input = b.add_memory({.constant = true});
  const int output = b.add_memory({});
  const Value count = b.add_argument(DType::I64);
  const Values sum = b.loop(count, {b.constant({DType::F32, 4}, 0)}, [&](Value i, const Values& carried) {
    if (with_dead_code) b.scalar(ScalarOp::Neg, {b.load(input, i)});
    const Value vector = b.load(input, b.scalar(ScalarOp::Mul, {i, b.index(4)}), 4, {}, 4);
    return Values{b.scalar(ScalarOp::Add, {carried[0], vector})};
  });
  b.store(output, b.index(0), sum[0]);
  return kernel;
}

Instruction& loop_of(Kernel& kernel) { return *std::ranges::find(kernel.body.instructions, Op::For, &Instruction::op); }

TEST(KernelIr, PrintsLoopsAndInlinesScalarConstants) {
  EXPECT_EQ(to_string(sum_kernel()), R"(kernel sum (threads 1, index i64)
  m0: global f32 constant
  m1: global f32 written
  %0: i64 = argument 0
  %1: f32x4 = 0
  %8: f32x4 = for %0, %1 as (%2: i64, %3: f32x4) {
    %5: i64 = mul %2, 4
    %6: f32x4 = load m0[%5] align 4
    %7: f32x4 = add %3, %6
    yield %7
  }
  store m1[0] = %8
)");
}

TEST(KernelIr, HashIgnoresTheNameAndRemovedCode) {
  Kernel kernel = sum_kernel(true);
  kernel.name = "other";
  EXPECT_NE(hash_of(kernel), hash_of(sum_kernel()));
  remove_dead_code(kernel);
  verify(kernel);
  EXPECT_EQ(hash_of(kernel), hash_of(sum_kernel()));
  kernel.memories[0].constant = false;
  EXPECT_NE(hash_of(kernel), hash_of(sum_kernel()));
}

TEST(KernelIr, VerifierRejectsBrokenRules) {
  const auto rejects = [](FunctionRef<void(Kernel&)> damage) {
    Kernel kernel = sum_kernel();
    damage(kernel);
    EXPECT_THROW(verify(kernel), InternalError);
  };
  rejects([](Kernel& kernel) { kernel.memories[1].written = false; });
  rejects([](Kernel& kernel) { kernel.memories[0].element = DType::I32; });
  rejects([](Kernel& kernel) { kernel.index_type = DType::I32; });
  rejects([](Kernel& kernel) { loop_of(kernel).blocks[0].yields.clear(); });
  rejects([](Kernel& kernel) { loop_of(kernel).blocks[0].instructions.back().scalar = ScalarOp::Shl; });
  rejects([](Kernel& kernel) { kernel.body.instructions.back().operands[1] = loop_of(kernel).blocks[0].yields[0]; });
}

}  // namespace
}  // namespace isorun::compiler::kernel
