#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/function_ref.h"
#include "runtime/drivers/cpu/instruction_sets.h"

namespace isorun::runtime {
namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

/// The registers that the operating system must save for an extension to be usable, as bits of XCR0.
enum SavedState : uint8_t { kAny = 0, kYmm = 0x06, kZmm = 0xe6 };

struct Extension {
  std::string_view name;
  /// The first x86-64 level that has it; 0 for none.
  int level;
  uint32_t leaf;
  uint32_t subleaf;
  Register word;
  int bit;
  SavedState state;
};

constexpr Extension kExtensions[] = {
    {"sse3", 2, 1, 0, kEcx, 0, kAny},      {"ssse3", 2, 1, 0, kEcx, 9, kAny},
    {"sse4.1", 2, 1, 0, kEcx, 19, kAny},   {"sse4.2", 2, 1, 0, kEcx, 20, kAny},
    {"popcnt", 2, 1, 0, kEcx, 23, kAny},   {"avx", 3, 1, 0, kEcx, 28, kYmm},
    {"avx2", 3, 7, 0, kEbx, 5, kYmm},      {"fma", 3, 1, 0, kEcx, 12, kYmm},
    {"f16c", 3, 1, 0, kEcx, 29, kYmm},     {"bmi", 3, 7, 0, kEbx, 3, kAny},
    {"bmi2", 3, 7, 0, kEbx, 8, kAny},      {"lzcnt", 3, 0x80000001, 0, kEcx, 5, kAny},
    {"avx512f", 4, 7, 0, kEbx, 16, kZmm},  {"avx512dq", 4, 7, 0, kEbx, 17, kZmm},
    {"avx512cd", 4, 7, 0, kEbx, 28, kZmm}, {"avx512bw", 4, 7, 0, kEbx, 30, kZmm},
    {"avx512vl", 4, 7, 0, kEbx, 31, kZmm}, {"avx512vnni", 0, 7, 0, kEcx, 11, kZmm},
    {"avxvnni", 0, 7, 1, kEax, 4, kYmm},
};

Target make_target(std::string name, FunctionRef<bool(const Extension&)> present) {
  std::vector<std::string> features;
  for (const Extension& extension : kExtensions) {
    if (!present(extension)) continue;
    features.emplace_back(extension.name);
    if (extension.name == "f16c") features.emplace_back(feature::kFloat16);
  }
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

#if defined(__x86_64__)

/// Zeros for a leaf that the processor lacks.
std::array<uint32_t, 4> cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  std::array<uint32_t, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return words;
}

uint32_t saved_state() {
  constexpr uint32_t kOsXsave = 1U << 27;
  uint32_t state = 0;
  if ((cpuid(1)[kEcx] & kOsXsave) != 0) asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

std::string to_text(std::span<const uint32_t> words) {
  const auto* characters = reinterpret_cast<const char*>(words.data());
  std::string text(characters, strnlen(characters, words.size_bytes()));
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

std::string brand() {
  std::vector<uint32_t> words;
  for (uint32_t leaf = 0x80000002; leaf <= 0x80000004; ++leaf) {
    for (const uint32_t word : cpuid(leaf)) words.push_back(word);
  }
  return to_text(words);
}

#endif

}  // namespace

std::vector<Target> x86_64_profiles() {
  std::vector<Target> profiles;
  for (const int level : {2, 3, 4}) {
    const auto present = [&](const Extension& extension) { return extension.level != 0 && extension.level <= level; };
    profiles.push_back(make_target(format("x86-64-v{}", level), present));
  }
  return profiles;
}

#if defined(__x86_64__)
DeviceInfo describe_processor() {
  const uint32_t state = saved_state();
  Target target = make_target("host", [&](const Extension& extension) {
    return (cpuid(extension.leaf, extension.subleaf)[extension.word] >> extension.bit & 1) != 0 &&
           (state & extension.state) == extension.state;
  });
  if (!target.has("sse4.2"))
    device_error("the cpu device needs SSE 4.2, which this processor lacks; use the vm device");
  const std::array<uint32_t, 4> maker = cpuid(0);
  return {.name = brand(),
          .vendor = to_text(std::array{maker[kEbx], maker[kEdx], maker[kEcx]}),
          .target = std::move(target)};
}
#endif

}  // namespace isorun::runtime
