#include "compiler/emit/llvm/emit.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "compiler/ir/kernel/builder.h"
#include "format/target/matrix_instructions.h"
#include "format/target/profiles.h"
#include "runtime/drivers/cpu/driver.h"

namespace isorun::compiler::emit {
namespace {

using kernel::Builder;
using kernel::Kernel;
using kernel::Op;
using kernel::Space;
using kernel::Value;
using kernel::Values;

constexpr int kRows = 6;
constexpr int kColumns = 16;

/// c = max(a * b, 0) for a 6 x depth and a depth x 16 matrix.
Kernel tile_kernel() {
  Kernel kernel{.name = "tile"};
  Builder b(kernel);
  const int left = b.add_memory({});
  const int right = b.add_memory({});
  const int result = b.add_memory({});
  const Value depth = b.add_argument(DType::I64);
  const Value zero = b.constant({DType::F32, kColumns}, 0);
  const auto step = [&](Value k, const Values& sums) {
    const Value weights = b.load(right, b.scalar(ScalarOp::Mul, {k, b.index(kColumns)}), kColumns);
    Values next;
    for (int row = 0; row < kRows; ++row) {
      const Value x = b.load(left, b.scalar(ScalarOp::Add, {b.scalar(ScalarOp::Mul, {depth, b.index(row)}), k}));
      next.push_back(b.scalar(ScalarOp::MulAdd, {x, weights, sums[row]}));
    }
    return next;
  };
  const Values sums = b.loop(depth, Values(kRows, zero), step, 2);
  for (int row = 0; row < kRows; ++row) {
    b.store(result, b.index(row * kColumns), b.scalar(ScalarOp::Max, {sums[row], zero}));
  }
  return kernel;
}

/// Every operation that only workgroups have, and masked accesses of each width.
Kernel workgroup_kernel() {
  Kernel kernel{.name = "workgroup", .threads = 32, .index_type = DType::I32};
  Builder b(kernel);
  const int weights = b.add_memory({.element = DType::F16, .constant = true});
  const int sums = b.add_memory({});
  const int counters = b.add_memory({.element = DType::I32});
  const int bytes = b.add_memory({.element = DType::U8});
  const int tile = b.add_memory({.space = Space::Shared, .element = DType::F16, .elements = 512});
  const Value lane = b.thread_id();
  const Value row = b.scalar(ScalarOp::Mul, {lane, b.index(8)});
  const Value inside = b.scalar(ScalarOp::Lt, {lane, b.add_argument(DType::I32)});
  const Value next_row = b.scalar(ScalarOp::Add, {row, b.index(256)});

  b.append({.op = Op::Prefetch, .memory = weights, .attribute = kernel::CacheLevel{2}, .operands = {row}});
  b.append({.op = Op::AsyncCopy,
            .memory = tile,
            .attribute = kernel::CopySource{weights, 8},
            .operands = {row, row, inside}});
  b.store(tile, next_row, b.load(weights, next_row, 8, inside, 8), inside, 8);
  b.append({.op = Op::AsyncCommit});
  b.append({.op = Op::GridWait});
  b.append({.op = Op::GridRelease});
  b.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{}});
  b.append({.op = Op::Barrier});
  const Value x =
      b.append({.op = Op::MatrixLoad, .memory = tile, .attribute = kernel::Orientation{}, .operands = {row}},
               {{DType::F16, 8}})[0];
  const Value y =
      b.append({.op = Op::MatrixLoad, .memory = tile, .attribute = kernel::Orientation{true}, .operands = {next_row}},
               {{DType::F16, 4}})[0];
  const Value product = b.multiply({MatrixUnit::Warp, {16, 8, 16}}, x, y, b.load(sums, row, 4, {}, 4));
  b.store(sums, row, product, inside, 4);
  const Value wide = b.cast(DType::F64, b.extract(product, 0));
  const Value other =
      b.append({.op = Op::ShuffleXor, .attribute = kernel::XorDistance{1}, .operands = {wide}}, {{DType::F64}})[0];
  b.append({.op = Op::Atomic,
            .scalar = ScalarOp::Max,
            .memory = counters,
            .attribute = kernel::Ordering{},
            .operands = {lane, b.cast(DType::I32, other)}},
           {{DType::I32}});
  for (const int lanes : {1, 2, 3, 8}) b.store(bytes, row, b.load(bytes, next_row, lanes, inside, 8), inside, 8);
  return kernel;
}

std::string text_of(const Bytes& image) { return reinterpret_cast<const char*>(image.data()); }

TEST(EmitLlvm, AnUnrolledTileMultipliesAtEveryDepth) {
  const auto device = runtime::cpu_driver().open(0, {.threads = 1});
  const Target& target = device->info().target;
  const module::Code code = emit_llvm(std::vector{tile_kernel()}, target, {});
  const auto program = device->load(code, target);
  const auto queue = program->create_queue();

  runtime::Batch batch{.dispatches = {{}}, .scalars = {0}};
  std::vector<std::shared_ptr<runtime::Memory>> memories;
  std::vector<float*> matrices;
  for (int i = 0; i < 3; ++i) {
    memories.push_back(device->allocate(128 * sizeof(float)));
    batch.buffers.push_back({memories[i].get(), 0, memories[i]->size()});
    matrices.push_back(reinterpret_cast<float*>(memories[i]->host()));
    for (int j = 0; j < 128; ++j) matrices[i][j] = static_cast<float>((j * 7 + i) % 11 - 5);
  }
  for (int depth = 0; depth <= 5; ++depth) {
    batch.scalars[0] = depth;
    queue->submit(batch);
    for (int i = 0; i < kRows * kColumns; ++i) {
      float sum = 0;
      for (int k = 0; k < depth; ++k)
        sum += matrices[0][i / kColumns * depth + k] * matrices[1][k * kColumns + i % kColumns];
      ASSERT_EQ(matrices[2][i], std::max(sum, 0.0F)) << "depth " << depth << ", element " << i;
    }
  }
}

TEST(EmitLlvm, CodeDoesNotDependOnTheThreadCount) {
  const std::vector<Kernel> kernels(40, tile_kernel());
  const Target target = find_profile(DeviceKind::Cpu, "x86-64-v4");
  const module::Code one = emit_llvm(kernels, target, {.threads = 1});
  const module::Code several = emit_llvm(kernels, target, {.threads = 3});
  ASSERT_GT(one.images.size(), 1);
  ASSERT_EQ(one.images.size(), several.images.size());
  for (size_t i = 0; i < one.images.size(); ++i) {
    EXPECT_TRUE(std::ranges::equal(one.images[i].span(), several.images[i].span()));
  }
}

Kernel dot_kernel(DType first, DType second, int lanes, bool has_small_pairs) {
  Kernel kernel{.name = "dot"};
  Builder b(kernel);
  const int depth = 4 / byte_size(first);
  const Value left = b.load(b.add_memory({.element = first}), b.index(0), depth);
  const Value right = b.load(b.add_memory({.element = second}), b.index(0), depth * lanes);
  const int sums = b.add_memory({.element = DType::I32});
  const Values operands{left, right, b.load(sums, b.index(0), lanes)};
  b.store(
      sums, b.index(0),
      b.multiply(
          {MatrixUnit::DotProduct, {1, lanes, b.type(operands[0]).lanes}, first, second, DType::I32, has_small_pairs},
          operands[0], operands[1], operands[2]));
  return kernel;
}

TEST(EmitLlvm, WritesEveryDotProductThatATargetOffers) {
  for (const auto& [profile, vnni] :
       {std::pair{"x86-64-v2", ""}, {"x86-64-v3", "avxvnni"}, {"x86-64-v4", "avx512vnni"}}) {
    Target target = find_profile(DeviceKind::Cpu, profile);
    EXPECT_EQ(dot_product_lanes(target, DType::U8, DType::I8), 0);
    const int lanes = target.vector_bytes / 4;
    ASSERT_EQ(dot_product_lanes(target, DType::I16, DType::I16), lanes);
    ASSERT_EQ(dot_product_lanes(target, DType::U8, DType::I8, true), lanes);
    std::vector kernels{dot_kernel(DType::I16, DType::I16, lanes, false),
                        dot_kernel(DType::U8, DType::I8, lanes, true)};
    if (*vnni != 0) {
      target.features.insert(std::ranges::upper_bound(target.features, vnni), vnni);
      ASSERT_EQ(dot_product_lanes(target, DType::U8, DType::I8), lanes);
      kernels.push_back(dot_kernel(DType::U8, DType::I8, lanes, false));
    }
    for (const Kernel& kernel : kernels) verify(kernel);
    EXPECT_EQ(emit_llvm(kernels, target, {}).kernels.size(), kernels.size());
  }
}

TEST(EmitLlvm, EveryCpuProfileCompilesOnAnyHost) {
  for (const Target& target : profiles_of(DeviceKind::Cpu)) {
    const std::string& profile = target.name;
    const int lanes = dot_product_lanes(target, DType::I16, DType::I16);
    ASSERT_GT(lanes, false) << profile;
    const std::vector kernels{tile_kernel(), dot_kernel(DType::I16, DType::I16, lanes, false)};
    EXPECT_EQ(emit_llvm(kernels, target, {}).kernels.size(), kernels.size()) << profile;
  }
}

TEST(EmitLlvm, ACallOfALibraryIsAnInternalError) {
  Kernel kernel{.name = "not_legalised"};
  Builder b(kernel);
  const int numbers = b.add_memory({.element = DType::I64});
  b.store(numbers, b.index(0), b.scalar(ScalarOp::Div, {b.load(numbers, b.index(0)), b.load(numbers, b.index(1))}));
  EXPECT_THROW(emit_llvm(std::vector{kernel}, find_profile(DeviceKind::Cpu, "riscv32"), {}), InternalError);
}

TEST(EmitLlvm, OnlyWeightsAreReadOnlyInAKernelThatStartsEarly) {
  Kernel kernel{.name = "early", .threads = 32, .index_type = DType::I32};
  Builder b(kernel);
  const int weights = b.add_memory({.constant = true});
  const int input = b.add_memory({});
  b.append({.op = Op::GridWait});
  const Value sum = b.scalar(ScalarOp::Add, {b.load(weights, b.thread_id()), b.load(input, b.thread_id())});
  b.store(b.add_memory({}), b.thread_id(), sum);

  const std::string ptx =
      text_of(emit_llvm(std::vector{kernel}, find_profile(DeviceKind::Cuda, "sm_90"), {}).images[0]);
  EXPECT_NE(ptx.find("ld.global.nc"), std::string::npos);
  EXPECT_EQ(ptx.find("ld.global.nc"), ptx.rfind("ld.global.nc"));
}

TEST(EmitLlvm, PtxasAcceptsEveryWorkgroupOperation) {
  if (std::system("ptxas --version > /dev/null 2>&1") != 0) GTEST_SKIP() << "ptxas is not installed";
  const module::Code code = emit_llvm(std::vector{workgroup_kernel()}, find_profile(DeviceKind::Cuda, "sm_90"), {});
  EXPECT_TRUE(code.kernels[0].starts_early);
  EXPECT_EQ(code.kernels[0].shared_bytes, 1024);
  const std::string path = testing::TempDir() + "isorun_workgroup.ptx";
  std::ofstream(path) << text_of(code.images[0]);
  EXPECT_EQ(std::system(format("ptxas -arch=sm_90 -o /dev/null '{}'", path).c_str()), 0);
}

TEST(EmitLlvm, AnUnknownArchitectureIsAUserError) {
  EXPECT_THROW(emit_llvm({}, {.architecture = "z80"}, {}), UserError);
  EXPECT_THROW(emit_llvm({}, {.architecture = "sm_1"}, {}), UserError);
}

TEST(CpuDriver, RefusesATruncatedImage) {
  const auto device = runtime::cpu_driver().open(0, {.threads = 1});
  module::Code code = emit_llvm(std::vector{tile_kernel()}, device->info().target, {});
  code.images[0] = code.images[0].slice(0, code.images[0].size() / 2);
  EXPECT_THROW(device->load(code, device->info().target), DeviceError);
}

}  // namespace
}  // namespace isorun::compiler::emit
