#include "format/target/processors.h"

#include <algorithm>

#include "base/format.h"

namespace isorun {
namespace {

struct X86Extension {
  std::string_view name;
  /// The first x86-64 level that has it; 0 for none.
  int level;
};

constexpr X86Extension kX86Extensions[] = {
    {"sse3", 2},    {"ssse3", 2},      {"sse4.1", 2},   {"sse4.2", 2},   {"popcnt", 2},   {"avx", 3},
    {"avx2", 3},    {"fma", 3},        {"f16c", 3},     {"bmi", 3},      {"bmi2", 3},     {"lzcnt", 3},
    {"avx512f", 4}, {"avx512dq", 4},   {"avx512cd", 4}, {"avx512bw", 4}, {"avx512vl", 4}, {"avx512vnni", 0},
    {"avxvnni", 0}, {"avx512bf16", 0}, {"amx-tile", 0}, {"amx-int8", 0}, {"amx-bf16", 0},
};

/// A target with arithmetic on all types that its `bits` allow, and with `features`, which may be in any order.
Target cpu_target(std::string name, std::string architecture, int bits, std::vector<std::string> features) {
  features.emplace_back(feature::kSmallInts);
  // On 32 bits LLVM would call a library to divide and convert these, and an image imports nothing.
  if (bits == 64) features.insert(features.end(), {std::string(feature::kInt64), std::string(feature::kFloat64)});
  std::ranges::sort(features);
  return {DeviceKind::Cpu, std::move(name), std::move(architecture), std::move(features),
          bits == 64 ? DType::I64 : DType::I32};
}

Target x86_64_level(int level) {
  return x86_64_target(format("x86-64-v{}", level), [&](std::string_view name) {
    const int first = std::ranges::find(kX86Extensions, name, &X86Extension::name)->level;
    return first != 0 && first <= level;
  });
}

Target sapphire_rapids() {
  Target target = x86_64_target("sapphire-rapids", [](std::string_view) { return true; });
  target.compute_units = kServerCores;
  target.l1_bytes = 48 << 10;
  target.l2_bytes = 2 << 20;
  return target;
}

}  // namespace

Target x86_64_target(std::string name, HasExtension has) {
  std::vector<std::string> features;
  for (const X86Extension& extension : kX86Extensions) {
    if (has(extension.name)) features.emplace_back(extension.name);
  }
  if (has("f16c")) features.emplace_back(feature::kFloat16);
  Target target = cpu_target(std::move(name), "x86-64", 64, std::move(features));
  if (target.has("avx512vl")) {
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.l2_bytes = 1 << 20;
  } else if (target.has("avx")) {
    target.vector_bytes = 32;
  }
  return target;
}

Target aarch64_target(std::string name, HasExtension has) {
  // Every AArch64 application processor has NEON, and converts between f16 and f32.
  std::vector<std::string> features = {"neon", std::string(feature::kFloat16)};
  for (const std::string_view extension : {"lse", "fullfp16", "dotprod", "i8mm", "bf16"}) {
    if (has(extension)) features.emplace_back(extension);
  }
  Target target = cpu_target(std::move(name), "aarch64", 64, std::move(features));
  target.vector_registers = 32;
  // A thread may move to a little core at any time, so blocks are sized for one unless the system says more.
  target.l2_bytes = 256 << 10;
  return target;
}

Target riscv_target(std::string name, int bits, int vector_bytes) {
  std::vector<std::string> features = {"m", "a", "f", "c"};
  if (bits == 64) features.emplace_back("d");
  if (vector_bytes > 0) features.emplace_back("v");
  // V promises 128 bits.
  for (int length = 256; length <= 8 * vector_bytes; length *= 2) features.push_back(format("zvl{}b", length));
  Target target = cpu_target(std::move(name), format("riscv{}", bits), bits, std::move(features));
  target.vector_bytes = std::max<int>(vector_bytes, sizeof(float));
  // Vector register 0 is for masks. Without vectors, sums of integers share the registers with addresses.
  target.vector_registers = vector_bytes > 0 ? 31 : 24;
  target.l2_bytes = 256 << 10;
  return target;
}

std::vector<Target> cpu_profiles() {
  return {x86_64_level(2),
          x86_64_level(3),
          x86_64_level(4),
          sapphire_rapids(),
          aarch64_target("armv8.2", [](std::string_view name) { return name != "i8mm" && name != "bf16"; }),
          aarch64_target("armv8.6", [](std::string_view) { return true; }),
          riscv_target("riscv64", 64, 0),
          riscv_target("riscv64v", 64, 16),
          riscv_target("riscv32", 32, 0)};
}

}  // namespace isorun
