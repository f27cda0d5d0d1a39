#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "compiler/emit/llvm/amdgpu_fragments.h"
#include "compiler/emit/llvm/emit.h"
#include "compiler/ir/kernel/builder.h"
#include "format/target/profiles.h"

namespace isorun::compiler::emit {
namespace {

using Role = kernel::Matrix::Role;

/// Pairs of a thread and a lane.
using Holders = std::set<std::pair<int, int>>;

/// Who loads the element at `row` and `column`, from memory whose lines are `pitch` apart.
Holders loaders(AmdMatrixUnit unit, Role role, bool by_columns, int row, int column) {
  constexpr int kPitch = 24;
  const int position = by_columns ? column * kPitch + row : row * kPitch + column;
  const Fragment fragment = amd_fragment(unit, role);
  Holders holders;
  for (int thread = 0; thread < (unit == AmdMatrixUnit::Mfma ? 64 : 32); ++thread) {
    for (int lane = 0; lane < fragment.lanes; ++lane) {
      const int strip = thread % kAmdMatrixSide;
      const int along = thread / kAmdMatrixSide * fragment.run_step + lane * fragment.lane_step;
      const int own = strip_follows_line(role, by_columns) ? strip * kPitch + along : along * kPitch + strip;
      if (own == position) holders.emplace(thread, lane);
    }
  }
  return holders;
}

void expect_layout(AmdMatrixUnit unit, Role role, Holders (*expected)(int row, int column)) {
  for (const bool by_columns : {false, true}) {
    for (int i = 0; i < 16 * 16; ++i) {
      ASSERT_EQ(loaders(unit, role, by_columns, i / 16, i % 16), expected(i / 16, i % 16)) << "element " << i;
    }
  }
}

// These go from an element to its registers, as AMD's Matrix Instruction Calculator does.

TEST(AmdFragments, MatchThoseOfMfma) {
  constexpr auto kUnit = AmdMatrixUnit::Mfma;
  expect_layout(kUnit, Role::Left, [](int i, int k) { return Holders{{16 * (k / 4) + i, k % 4}}; });
  expect_layout(kUnit, Role::Right, [](int k, int j) { return Holders{{16 * (k / 4) + j, k % 4}}; });
  expect_layout(kUnit, Role::Accumulator, [](int i, int j) { return Holders{{16 * (i / 4) + j, i % 4}}; });
}

TEST(AmdFragments, MatchThoseOfWmma) {
  constexpr auto kUnit = AmdMatrixUnit::Wmma;
  expect_layout(kUnit, Role::Left, [](int i, int k) { return Holders{{i, k}, {i + 16, k}}; });
  expect_layout(kUnit, Role::Right, [](int k, int j) { return Holders{{j, k}, {j + 16, k}}; });
  expect_layout(kUnit, Role::Accumulator, [](int i, int j) { return Holders{{16 * i % 32 + j, i / 2}}; });
}

std::string llvm_text(const kernel::Kernel& kernel, std::string_view profile) {
  std::string text;
  const auto keep = [&](const std::string& name, std::string_view contents) {
    if (name.ends_with(".ll")) text = contents;
  };
  verify(kernel);
  emit_llvm(std::vector{kernel}, find_profile(DeviceKind::Hip, profile), {.dump = keep});
  return text;
}

TEST(EmitAmdgpu, AtomicsOrderMemoryForTheWholeDeviceUnlessUnordered) {
  kernel::Kernel kernel{.name = "atomics", .threads = 64, .index_type = DType::I32};
  kernel::Builder b(kernel);
  const int counters = b.add_memory({.element = DType::U32, .written = true});
  for (const auto& [op, order] : {std::pair{ScalarOp::Add, true}, {ScalarOp::Max, false}}) {
    const kernel::Values operands = {b.thread_id(), b.constant({DType::U32}, 1)};
    b.append({.op = kernel::Op::Atomic,
              .scalar = op,
              .memory = counters,
              .attribute = kernel::Ordering{order},
              .operands = operands},
             {{DType::U32}});
  }
  const std::string text = llvm_text(kernel, "gfx942");
  EXPECT_LT(text.find("atomicrmw add"), text.find("syncscope(\"agent\") acq_rel"));
  EXPECT_LT(text.find("syncscope(\"agent\") acq_rel"), text.find("atomicrmw umax"));
  EXPECT_NE(text.find("syncscope(\"agent\") monotonic", text.find("atomicrmw umax")), std::string::npos);
}

TEST(EmitAmdgpu, AConstantFactorFillsAllOfWmmasRegisters) {
  kernel::Kernel kernel{.name = "constants", .threads = 32, .index_type = DType::I32};
  kernel::Builder b(kernel);
  const auto matrix = [&](DType element, Role role) { return b.constant({element, 8, {role, 16, 16}}, 0); };
  const kernel::Values operands = {matrix(DType::F16, Role::Left), matrix(DType::F16, Role::Right),
                                   matrix(DType::F32, Role::Accumulator)};
  const auto sums = b.multiply({MatrixUnit::Cooperative, {}, b.type(operands[0]).element, b.type(operands[1]).element},
                               operands[0], operands[1], operands[2]);
  b.append({.op = kernel::Op::CooperativeStore,
            .memory = b.add_memory({.written = true}),
            .attribute = kernel::Orientation{},
            .operands = {b.index(0), b.index(16), sums}});
  EXPECT_NE(llvm_text(kernel, "gfx1100").find("<16 x half> zeroinitializer"), std::string::npos);
}

TEST(EmitAmdgpu, ATargetThatContradictsItsProcessorIsAUserError) {
  for (const char* processor : {"gfx1100", "gfx906", "gfx949"}) {
    Target target = find_profile(DeviceKind::Hip, "gfx942");
    target.architecture = processor;
    EXPECT_THROW(emit_llvm({}, target, {}), UserError) << processor;
  }
}

}  // namespace
}  // namespace isorun::compiler::emit
