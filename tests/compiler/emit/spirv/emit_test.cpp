#include "compiler/emit/spirv/emit.h"

#include <gtest/gtest.h>

#include <cstring>
#include <spirv-tools/libspirv.hpp>

#include "compiler/ir/kernel/builder.h"
#include "compiler/legalize/legalize.h"

namespace isorun::compiler::emit {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Value;

Target least_target() {
  return {.kind = DeviceKind::Vulkan,
          .architecture = "spirv",
          .index_type = DType::I32,
          .max_threads = 128,
          .shared_bytes = 16 << 10};
}

/// What a desktop GPU offers, some of which no software device does.
Target full_target() {
  Target target = least_target();
  target.features = {"device-address",     "float16",       "float64",    "int64",           "keep-specials-32",
                     "keep-subnormals-16", "round-even-16", "small-ints", "subgroup-shuffle"};
  target.subgroup_size = 32;
  return target;
}

/// Validates the kernel's SPIR-V, and gives it as text.
std::string assembly_of(const Target& target, FunctionRef<void(Builder&)> build) {
  kernel::Kernel kernel{.name = "test", .threads = 64, .index_type = DType::I32};
  Builder builder(kernel);
  build(builder);
  const Bytes image = emit_spirv(std::vector{legalize::legalize(kernel, target)}, target, {}).images[0];
  std::vector<uint32_t> words(image.size() / 4);
  std::memcpy(words.data(), image.data(), image.size());

  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_1);
  tools.SetMessageConsumer([](auto, auto, auto&, const char* message) { ADD_FAILURE() << message; });
  EXPECT_TRUE(tools.Validate(words));
  std::string text;
  tools.Disassemble(words, &text, SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES);
  return text;
}

int count(const std::string& text, std::string_view part) {
  int found = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

/// Copies eight elements for each thread through Shared memory.
void copy_through_shared(Builder& b, DType type, int alignment) {
  const int input = b.add_memory({.element = type});
  const int output = b.add_memory({.element = type});
  const int tile = b.add_memory({.space = kernel::Space::Shared, .element = type, .elements = 512});
  const Value position = b.scalar(Mul, {b.thread_id(), b.index(8)});
  const Value inside = b.splat(b.scalar(Lt, {position, b.add_argument(DType::I32)}), 8);
  b.store(tile, position, b.load(input, position, 8, inside, alignment), {}, alignment);
  b.append({.op = kernel::Op::Barrier});
  b.store(output, position, b.load(tile, position, 8, {}, alignment), inside, alignment);
}

TEST(Spirv, AlignedVectorsAreWideAccesses) {
  const std::string wide = assembly_of(full_target(), [](Builder& b) { copy_through_shared(b, DType::F32, 8); });
  EXPECT_EQ(count(wide, "Aligned 16"), 4);
  EXPECT_EQ(count(wide, "OpLoad %v4float"), 2);
  const std::string narrow = assembly_of(full_target(), [](Builder& b) { copy_through_shared(b, DType::F32, 1); });
  EXPECT_EQ(count(narrow, "Aligned 4"), 16);
  EXPECT_EQ(count(narrow, "v4float"), 0);
}

TEST(Spirv, EveryTypeIsValidAndTheLeastTargetNeedsNoCapability) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto type = static_cast<DType>(i);
    if (type == DType::Index) continue;
    for (const int alignment : {1, 2, 8}) {
      const auto build = [&](Builder& b) {
        copy_through_shared(b, type, alignment);
        b.store(1, b.group_id(), b.cast(type, b.scalar(Sqrt, {b.cast(DType::F32, b.add_argument(type))})));
      };
      assembly_of(full_target(), build);
      EXPECT_EQ(count(assembly_of(least_target(), build), "OpCapability"), 1) << to_string(type);
    }
  }
}

TEST(Spirv, OnlyBuffersUsedAcrossABarrierAreCoherent) {
  EXPECT_EQ(count(assembly_of(full_target(), [](Builder& b) { copy_through_shared(b, DType::F32, 4); }), "Coherent"),
            0);
  const std::string looped = assembly_of(full_target(), [](Builder& b) {
    const int output = b.add_memory({.element = DType::I32});
    b.loop(b.add_argument(DType::I32), {}, [&](Value i, const kernel::Values&) {
      b.append({.op = kernel::Op::Barrier});
      b.store(output, b.scalar(Add, {i, b.thread_id()}), i);
      return kernel::Values{};
    });
  });
  EXPECT_EQ(count(looped, "Coherent"), 1);
}

TEST(Spirv, FloatsAreStrictAndDivisionIsRepairedUnlessExact) {
  const auto build = [](Builder& b) {
    const Value x = b.add_argument(DType::F32);
    b.store(b.add_memory({}), b.index(0), b.scalar(Div, {b.scalar(Add, {b.scalar(Mul, {x, x}), x}), x}));
  };
  Target exact = full_target();
  exact.features.emplace_back("exact-division");
  const std::string text = assembly_of(exact, build);
  EXPECT_EQ(count(text, "NoContraction"), 3);
  EXPECT_EQ(count(text, "SignedZeroInfNanPreserve 32"), 1);
  EXPECT_GT(count(assembly_of(full_target(), build), "OpIMul"), count(text, "OpIMul"));
}

}  // namespace
}  // namespace isorun::compiler::emit
