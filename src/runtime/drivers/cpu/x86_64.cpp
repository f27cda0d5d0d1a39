#if defined(__x86_64__)

#include <cpuid.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/os/machine.h"
#include "format/target/processors.h"
#include "runtime/drivers/cpu/processor.h"

namespace isorun::runtime {
namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

/// The registers that the operating system must save for an extension to be usable, as bits of XCR0.
enum SavedState : uint32_t { kAny = 0, kYmm = 0x06, kZmm = 0xe6, kTiles = 0x600e6 };

struct Extension {
  std::string_view name;
  uint32_t leaf;
  uint32_t subleaf;
  Register word;
  int bit;
  SavedState state;
};

constexpr Extension kExtensions[] = {
    {"sse3", 1, 0, kEcx, 0, kAny},        {"ssse3", 1, 0, kEcx, 9, kAny},       {"sse4.1", 1, 0, kEcx, 19, kAny},
    {"sse4.2", 1, 0, kEcx, 20, kAny},     {"popcnt", 1, 0, kEcx, 23, kAny},     {"avx", 1, 0, kEcx, 28, kYmm},
    {"avx2", 7, 0, kEbx, 5, kYmm},        {"fma", 1, 0, kEcx, 12, kYmm},        {"f16c", 1, 0, kEcx, 29, kYmm},
    {"bmi", 7, 0, kEbx, 3, kAny},         {"bmi2", 7, 0, kEbx, 8, kAny},        {"lzcnt", 0x80000001, 0, kEcx, 5, kAny},
    {"avx512f", 7, 0, kEbx, 16, kZmm},    {"avx512dq", 7, 0, kEbx, 17, kZmm},   {"avx512cd", 7, 0, kEbx, 28, kZmm},
    {"avx512bw", 7, 0, kEbx, 30, kZmm},   {"avx512vl", 7, 0, kEbx, 31, kZmm},   {"avx512vnni", 7, 0, kEcx, 11, kZmm},
    {"avxvnni", 7, 1, kEax, 4, kYmm},     {"avx512bf16", 7, 1, kEax, 5, kZmm},  {"amx-tile", 7, 0, kEdx, 24, kTiles},
    {"amx-int8", 7, 0, kEdx, 25, kTiles}, {"amx-bf16", 7, 0, kEdx, 22, kTiles},
};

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
  return (state & kTiles) == kTiles && !os::permit_tile_registers() ? state & kZmm : state;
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

}  // namespace

DeviceInfo describe_processor() {
  const uint32_t state = saved_state();
  Target target = x86_64_target("host", [&](std::string_view name) {
    const Extension* extension = std::ranges::find(kExtensions, name, &Extension::name);
    ISORUN_ASSERT(extension != std::end(kExtensions));
    return (cpuid(extension->leaf, extension->subleaf)[extension->word] >> extension->bit & 1) != 0 &&
           (state & extension->state) == extension->state;
  });
  if (!target.has("sse4.2"))
    device_error("the cpu device needs SSE 4.2, which this processor lacks; use the vm device");
  const std::array<uint32_t, 4> maker = cpuid(0);
  return {.name = brand(),
          .vendor = to_text(std::array{maker[kEbx], maker[kEdx], maker[kEcx]}),
          .target = std::move(target)};
}

}  // namespace isorun::runtime

#endif
