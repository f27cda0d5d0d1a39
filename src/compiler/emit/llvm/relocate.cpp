#include "compiler/emit/llvm/relocate.h"

#include <llvm/BinaryFormat/ELF.h>

#include <cstring>

#include "base/error.h"

namespace isorun::compiler::emit {
namespace {

namespace elf = llvm::ELF;

template <typename Record>
Record read(std::span<const std::byte> object, uint64_t table, uint64_t number) {
  Record record;
  const uint64_t offset = table + number * sizeof(Record);
  ISORUN_ASSERT(offset + sizeof(Record) <= object.size());
  std::memcpy(&record, object.data() + offset, sizeof(Record));
  return record;
}

template <typename Header, typename Section, typename Symbol, typename Entry>
void relocate_as(std::span<std::byte> object, Patch patch) {
  const auto header = read<Header>(object, 0, 0);
  const auto section = [&](uint64_t number) { return read<Section>(object, header.e_shoff, number); };

  for (int number = 0; number < header.e_shnum; ++number) {
    const Section table = section(number);
    if (table.sh_type != elf::SHT_RELA) continue;
    const Section symbols = section(table.sh_link);
    for (uint64_t i = 0; i < table.sh_size / sizeof(Entry); ++i) {
      const auto entry = read<Entry>(object, table.sh_offset, i);
      const auto symbol = read<Symbol>(object, symbols.sh_offset, entry.getSymbol());
      if (symbol.st_shndx == elf::SHN_UNDEF) {
        const std::byte* name = object.data() + section(symbols.sh_link).sh_offset + symbol.st_name;
        internal_error("generated code imports {}", reinterpret_cast<const char*>(name));
      }
      const Section home = section(symbol.st_shndx);
      ISORUN_ASSERT(home.sh_type == elf::SHT_PROGBITS && home.sh_offset % home.sh_addralign == 0);
      patch(object, {.type = entry.getType(),
                     .place = section(table.sh_info).sh_offset + entry.r_offset,
                     .destination = home.sh_offset + symbol.st_value + entry.r_addend});
    }
  }
}

}  // namespace

void relocate(std::span<std::byte> object, Patch patch) {
  if (read<uint8_t>(object, 0, elf::EI_CLASS) == elf::ELFCLASS32) {
    relocate_as<elf::Elf32_Ehdr, elf::Elf32_Shdr, elf::Elf32_Sym, elf::Elf32_Rela>(object, patch);
  } else {
    relocate_as<elf::Elf64_Ehdr, elf::Elf64_Shdr, elf::Elf64_Sym, elf::Elf64_Rela>(object, patch);
  }
}

void set_bits(std::span<std::byte> object, uint64_t place, int first, int count, uint64_t value) {
  const uint32_t field = ((uint32_t{1} << count) - 1) << first;
  const auto word = static_cast<uint32_t>((read<uint32_t>(object, place, 0) & ~field) | (value << first & field));
  std::memcpy(&object[place], &word, sizeof word);
}

}  // namespace isorun::compiler::emit
