#include "runtime/drivers/cpu/elf_symbols.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace isorun::runtime {
namespace {

// ELF's records are declared here because macOS and small C libraries have no <elf.h>.

constexpr bool kIs64Bit = sizeof(uintptr_t) == 8;
/// The magic number, the class, and "little-endian".
constexpr std::array<char, 6> kIdentity = {'\x7f', 'E', 'L', 'F', kIs64Bit ? 2 : 1, 1};
constexpr uint32_t kSymbolTable = 2;
constexpr int kFunction = 2;

struct Header {
  std::array<char, 16> identity;
  uint16_t type, machine;
  uint32_t version;
  uintptr_t entry, segments, sections;
  uint32_t flags;
  uint16_t size, segment_size, segment_count, section_size, section_count, names;
};

struct Section {
  uint32_t name, type;
  uintptr_t flags, address, offset, size;
  uint32_t link, info;
  uintptr_t alignment, entry_size;
};

struct Symbol32 {
  uint32_t name, value, size;
  uint8_t info, other;
  uint16_t section;
};

struct Symbol64 {
  uint32_t name;
  uint8_t info, other;
  uint16_t section;
  uint64_t value, size;
};

using Symbol = std::conditional_t<kIs64Bit, Symbol64, Symbol32>;

[[noreturn]] void malformed() { device_error("the module's native code is damaged; compile the model again"); }

std::span<const std::byte> part(std::span<const std::byte> bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) malformed();
  return bytes.subspan(offset, size);
}

template <typename Record>
Record record(std::span<const std::byte> table, uint64_t number) {
  Record result;
  std::memcpy(&result, part(table, number * sizeof(Record), sizeof(Record)).data(), sizeof(Record));
  return result;
}

std::string text_at(std::span<const std::byte> strings, uint64_t offset) {
  const auto* start = reinterpret_cast<const char*>(part(strings, offset, 1).data());
  return {start, std::find(start, start + (strings.size() - offset), '\0')};
}

}  // namespace

std::vector<ElfFunction> read_functions(std::span<const std::byte> image) {
  const auto header = record<Header>(image, 0);
  if (!std::equal(kIdentity.begin(), kIdentity.end(), header.identity.begin())) malformed();
  const std::span<const std::byte> sections = part(image, header.sections, header.section_count * sizeof(Section));
  const auto contents = [&](uint64_t number) {
    const auto section = record<Section>(sections, number);
    return part(image, section.offset, section.size);
  };

  std::vector<ElfFunction> functions;
  for (int number = 0; number < header.section_count; ++number) {
    const auto table = record<Section>(sections, number);
    if (table.type != kSymbolTable) continue;
    for (uint64_t i = 0; i < table.size / sizeof(Symbol); ++i) {
      const auto symbol = record<Symbol>(contents(number), i);
      if ((symbol.info & 0xf) != kFunction) continue;
      const std::span<const std::byte> body = part(contents(symbol.section), symbol.value, symbol.size);
      functions.push_back(
          {text_at(contents(table.link), symbol.name), static_cast<size_t>(body.data() - image.data()), body.size()});
    }
  }
  return functions;
}

}  // namespace isorun::runtime
