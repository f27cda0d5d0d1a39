#include "format/bytecode/program.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/emit/bytecode/emit.h"
#include "compiler/ir/kernel/builder.h"

namespace isorun::bytecode {
namespace {

using namespace compiler;

using kernel::Value;
using kernel::Values;

constexpr int kLanes = 64;

Bytes image_of(FunctionRef<void(kernel::Builder&)> build) {
  kernel::Kernel kernel;
  kernel::Builder builder(kernel);
  build(builder);
  return emit::emit_bytecode({&kernel, 1}, {}, {}).images[0];
}

/// A vector times a matrix, in two nested loops.
Bytes product_image() {
  return image_of([](kernel::Builder& b) {
    const int input = b.add_memory({});
    const int output = b.add_memory({});
    const Value count = b.add_argument(DType::I64);
    const Values sums = b.loop(count, {b.constant({DType::F32, kLanes}, 0)}, [&](Value i, const Values& outer) {
      return b.loop(count, outer, [&](Value k, const Values& inner) {
        const Value factor = b.load(input, b.scalar(ScalarOp::Add, {i, k}));
        return Values{b.scalar(ScalarOp::MulAdd, {factor, b.load(input, k, kLanes), inner[0]})};
      });
    });
    b.store(output, b.group_id(), sums[0]);
  });
}

Instruction& first(Program& program, Opcode op) {
  return *std::ranges::find(program.instructions, op, &Instruction::op);
}

TEST(Bytecode, ContractionStepNeedsNoCopiesSplatsOrSums) {
  Program program = decode(product_image().span(), "k");
  std::vector<Opcode> step;
  for (const Instruction* i = &first(program, Opcode::EnterLoop); i->op != Opcode::Store; ++i) step.push_back(i->op);
  using enum Opcode;
  EXPECT_EQ(step, (std::vector{EnterLoop, EnterLoop, Load, Load, Broadcast, NextLoop, NextLoop, GroupId}));
}

TEST(Bytecode, LongChainReusesFewRegisters) {
  const Bytes image = image_of([](kernel::Builder& b) {
    const int data = b.add_memory({});
    Value value = b.load(data, b.index(0), kLanes);
    for (int i = 0; i < 100; ++i) value = b.scalar(ScalarOp::Mul, {value, value});
    b.store(data, b.index(0), value);
  });
  EXPECT_LT(decode(image.span(), "k").frame_bytes, 3 * kLanes * sizeof(float));
}

TEST(Bytecode, RefusesCutImagesAndOtherVersions) {
  const Bytes image = product_image();
  for (size_t size = 0; size < image.size(); ++size) EXPECT_THROW(decode(image.span().first(size), "k"), UserError);
  std::vector<std::byte> newer(image.span().begin(), image.span().end());
  newer[4] = static_cast<std::byte>(kVersion + 1);
  EXPECT_THROW(decode(newer, "k"), UserError);
}

TEST(Bytecode, RefusesInvalidInstructions) {
  const Bytes image = product_image();
  const auto refuses = [&](FunctionRef<void(Program&)> damage) {
    Program program = decode(image.span(), "k");
    damage(program);
    EXPECT_THROW(decode(encode(program).span(), "k"), UserError);
  };
  refuses([](Program& p) { first(p, Opcode::Broadcast).b = p.frame_bytes - 4; });
  refuses([](Program& p) { first(p, Opcode::Broadcast).lanes = 1U << 30; });
  refuses([](Program& p) { first(p, Opcode::Broadcast).scalar = ScalarOp::Shl; });
  refuses([](Program& p) { first(p, Opcode::Load).memory = 2; });
  refuses([](Program& p) { first(p, Opcode::Load).type = DType::I8; });
  refuses([](Program& p) { first(p, Opcode::Store).memory = 0; });
  refuses([](Program& p) { first(p, Opcode::Argument).number = 1; });
  refuses([](Program& p) { first(p, Opcode::NextLoop).number = std::ssize(p.instructions) + 1; });
  refuses([](Program& p) { first(p, Opcode::GroupId).op = static_cast<Opcode>(200); });
}

}  // namespace
}  // namespace isorun::bytecode
