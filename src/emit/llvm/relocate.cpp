#include "emit/llvm/relocate.h"

#include <elf.h>

#include <cstring>

#include "base/error.h"

namespace isorun::emit {
namespace {

template <typename Record>
Record read(std::span<const std::byte> object, uint64_t table, uint64_t number) {
  Record record;
  const uint64_t offset = table + number * sizeof(Record);
  ISORUN_ASSERT(offset + sizeof(Record) <= object.size());
  std::memcpy(&record, object.data() + offset, sizeof(Record));
  return record;
}

}  // namespace

void relocate(std::span<std::byte> object, void (*patch)(std::span<std::byte> object, const Relocation& relocation)) {
  const auto header = read<Elf64_Ehdr>(object, 0, 0);
  const auto section = [&](uint64_t number) { return read<Elf64_Shdr>(object, header.e_shoff, number); };

  for (int number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr table = section(number);
    if (table.sh_type != SHT_RELA) continue;
    const Elf64_Shdr symbols = section(table.sh_link);
    for (uint64_t i = 0; i < table.sh_size / sizeof(Elf64_Rela); ++i) {
      const auto entry = read<Elf64_Rela>(object, table.sh_offset, i);
      const auto symbol = read<Elf64_Sym>(object, symbols.sh_offset, ELF64_R_SYM(entry.r_info));
      if (symbol.st_shndx == SHN_UNDEF) {
        const std::byte* name = object.data() + section(symbols.sh_link).sh_offset + symbol.st_name;
        internal_error("generated code imports {}", reinterpret_cast<const char*>(name));
      }
      const Elf64_Shdr home = section(symbol.st_shndx);
      ISORUN_ASSERT(home.sh_type == SHT_PROGBITS && home.sh_offset % home.sh_addralign == 0);
      patch(object, {.type = static_cast<uint32_t>(ELF64_R_TYPE(entry.r_info)),
                     .place = section(table.sh_info).sh_offset + entry.r_offset,
                     .destination = home.sh_offset + symbol.st_value + entry.r_addend});
    }
  }
}

}  // namespace isorun::emit
