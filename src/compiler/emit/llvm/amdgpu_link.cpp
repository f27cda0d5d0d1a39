// lld could do this, but it refers to every back end of LLVM, works through files, and cannot run on two threads at
// once. There is only ever one object to link, whose only references are from descriptors to their kernels.
#include "compiler/emit/llvm/amdgpu_link.h"

#include <llvm/BinaryFormat/ELF.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "base/error.h"

namespace isorun::compiler::emit {
namespace {

using namespace llvm::ELF;

/// The sections of a code object, in the order that lld gives them.
enum Section : uint16_t { Null, Note, DynSym, SymHash, DynStr, RoData, Text, Dynamic, SymTab, ShStrTab, StrTab, End };

constexpr std::array<std::string_view, End> kNames = {"",      ".note",    ".dynsym", ".hash",     ".dynstr", ".rodata",
                                                      ".text", ".dynamic", ".symtab", ".shstrtab", ".strtab"};
constexpr size_t kSegmentCount = 5;
/// The loader copies all segments into one block that is aligned to this, as a kernel's first instruction must be.
constexpr uint64_t kLoadAlignment = 256;

/// A relocatable ELF file.
class Object {
 public:
  explicit Object(std::span<const std::byte> bytes)
      : bytes_(bytes),
        header_(read<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0]),
        sections_(read<Elf64_Shdr>(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr))) {}

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }

  /// Empty if there is none.
  Elf64_Shdr find(std::string_view name) const {
    const auto found = std::ranges::find(sections_, name, [&](const Elf64_Shdr& section) { return name_of(section); });
    return found != sections_.end() ? *found : Elf64_Shdr{};
  }

  template <typename Record>
  std::vector<Record> contents(const Elf64_Shdr& section) const {
    return read<Record>(section.sh_offset, section.sh_size);
  }

  std::string_view name_of(const Elf64_Shdr& section) const { return text(header_.e_shstrndx, section.sh_name); }
  std::string_view name_of(const Elf64_Sym& symbol) const { return text(find(".symtab").sh_link, symbol.st_name); }

 private:
  template <typename Record>
  std::vector<Record> read(uint64_t offset, uint64_t size) const {
    ISORUN_ASSERT(offset + size <= bytes_.size() && size % sizeof(Record) == 0);
    std::vector<Record> records(size / sizeof(Record));
    std::ranges::copy(bytes_.subspan(offset, size), std::as_writable_bytes(std::span(records)).begin());
    return records;
  }

  std::string_view text(size_t table, uint64_t offset) const {
    return reinterpret_cast<const char*>(bytes_.data() + sections_.at(table).sh_offset + offset);
  }

  std::span<const std::byte> bytes_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
};

uint32_t add_string(std::string& table, std::string_view text) {
  const auto offset = static_cast<uint32_t>(table.size());
  table.append(text).push_back('\0');
  return offset;
}

/// A System V hash table with one bucket, whose chain runs from the last symbol to the first.
std::vector<uint32_t> hash_table(uint32_t symbols) {
  std::vector<uint32_t> words = {1, symbols, symbols - 1, 0};
  for (uint32_t symbol = 1; symbol < symbols; ++symbol) words.push_back(symbol - 1);
  return words;
}

/// A loaded section's address is its offset in the file.
class Linker {
 public:
  explicit Linker(std::span<const std::byte> object) : object_(object) {}

  std::vector<std::byte> link() {
    for (const Elf64_Shdr& section : object_.sections()) {
      if ((section.sh_flags & SHF_ALLOC) != 0) destination_of(section);
    }
    collect_exports();

    copy(Note);
    add(DynSym, symbol_table(SHT_DYNSYM, SHF_ALLOC, DynStr), exports_);
    add(SymHash, {.sh_type = SHT_HASH, .sh_flags = SHF_ALLOC, .sh_link = DynSym, .sh_addralign = 4, .sh_entsize = 4},
        hash_table(exports_.size()));
    add(DynStr, {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC, .sh_addralign = 1}, export_names_);
    copy(RoData);
    copy(Text);
    add_dynamic();

    place_exports();
    relocate();
    // ROCm's loader reads this table unless it is told to use the dynamic one.
    add(SymTab, symbol_table(SHT_SYMTAB, 0, StrTab), exports_);
    add_names();
    write_headers();
    return std::move(file_);
  }

 private:
  Section destination_of(const Elf64_Shdr& section) const {
    for (const Section known : {Note, RoData, Text}) {
      if (object_.name_of(section) == kNames[known]) return known;
    }
    internal_error("generated code has a section \"{}\"", object_.name_of(section));
  }

  Section home_of(const Elf64_Sym& symbol) const {
    if (symbol.st_shndx == SHN_UNDEF) internal_error("generated code imports {}", object_.name_of(symbol));
    return destination_of(object_.sections().at(symbol.st_shndx));
  }

  void collect_exports() {
    for (Elf64_Sym symbol : symbols_) {
      if (symbol.getBinding() == STB_LOCAL) continue;
      symbol.st_shndx = home_of(symbol);
      symbol.st_name = add_string(export_names_, object_.name_of(symbol));
      exports_.push_back(symbol);
    }
  }

  void place_exports() {
    for (Elf64_Sym& symbol : exports_) symbol.st_value += sections_[symbol.st_shndx].sh_addr;
    write(sections_[DynSym].sh_offset, exports_);
  }

  void relocate() {
    for (const Elf64_Shdr& table : object_.sections()) {
      if (table.sh_type != SHT_RELA && table.sh_type != SHT_REL) continue;
      ISORUN_ASSERT(table.sh_type == SHT_RELA);
      const uint64_t start = sections_[destination_of(object_.sections().at(table.sh_info))].sh_addr;
      for (const Elf64_Rela& entry : object_.contents<Elf64_Rela>(table)) {
        if (entry.getType() != R_AMDGPU_REL64) {
          internal_error("generated code has an AMDGPU relocation of type {}", entry.getType());
        }
        const Elf64_Sym& symbol = symbols_.at(entry.getSymbol());
        const uint64_t place = start + entry.r_offset;
        write(place, std::array{sections_[home_of(symbol)].sh_addr + symbol.st_value + entry.r_addend - place});
      }
    }
  }

  static Elf64_Shdr symbol_table(uint32_t type, uint64_t flags, Section names) {
    // Only the null symbol is local.
    return {.sh_type = type,
            .sh_flags = flags,
            .sh_link = names,
            .sh_info = 1,
            .sh_addralign = 8,
            .sh_entsize = sizeof(Elf64_Sym)};
  }

  void add_dynamic() {
    const std::array<Elf64_Dyn, 6> entries = {{{DT_SYMTAB, {sections_[DynSym].sh_addr}},
                                               {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                               {DT_STRTAB, {sections_[DynStr].sh_addr}},
                                               {DT_STRSZ, {sections_[DynStr].sh_size}},
                                               {DT_HASH, {sections_[SymHash].sh_addr}},
                                               {DT_NULL, {0}}}};
    add(Dynamic,
        {.sh_type = SHT_DYNAMIC,
         .sh_flags = SHF_ALLOC | SHF_WRITE,
         .sh_link = DynStr,
         .sh_addralign = 8,
         .sh_entsize = sizeof(Elf64_Dyn)},
        entries);
  }

  void add_names() {
    std::string names;
    std::array<uint32_t, End> offsets{};
    for (size_t i = 0; i < End; ++i) offsets[i] = add_string(names, kNames[i]);
    add(ShStrTab, {.sh_type = SHT_STRTAB, .sh_addralign = 1}, names);
    add(StrTab, {.sh_type = SHT_STRTAB, .sh_addralign = 1}, export_names_);
    for (size_t i = 0; i < End; ++i) sections_[i].sh_name = offsets[i];
  }

  /// From the start of `first` to the end of `last`. Null starts the file.
  Elf64_Phdr segment(uint32_t type, uint32_t flags, Section first, Section last) const {
    const uint64_t start = sections_[first].sh_offset;
    const uint64_t size = sections_[last].sh_offset + sections_[last].sh_size - start;
    return {type,  flags, start, start,
            start, size,  size,  type == PT_LOAD ? kLoadAlignment : sections_[first].sh_addralign};
  }

  void write_headers() {
    const std::array<Elf64_Phdr, kSegmentCount> segments = {
        segment(PT_LOAD, PF_R, Null, RoData), segment(PT_LOAD, PF_R | PF_X, Text, Text),
        segment(PT_LOAD, PF_R | PF_W, Dynamic, Dynamic), segment(PT_DYNAMIC, PF_R | PF_W, Dynamic, Dynamic),
        segment(PT_NOTE, PF_R, Note, Note)};
    Elf64_Ehdr header = object_.header();
    header.e_type = ET_DYN;
    header.e_phoff = sizeof(Elf64_Ehdr);
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = kSegmentCount;
    header.e_shoff = append(sections_, 8);
    header.e_shnum = End;
    header.e_shstrndx = ShStrTab;
    write(0, std::array{header});
    write(header.e_phoff, segments);
  }

  void copy(Section which) {
    const Elf64_Shdr source = object_.find(kNames[which]);
    ISORUN_ASSERT(source.sh_size > 0 && source.sh_addralign <= kLoadAlignment);
    add(which, source, object_.contents<std::byte>(source));
  }

  template <typename Records>
  void add(Section which, Elf64_Shdr section, const Records& records) {
    section.sh_offset = append(records, section.sh_addralign);
    section.sh_size = file_.size() - section.sh_offset;
    section.sh_addr = (section.sh_flags & SHF_ALLOC) != 0 ? section.sh_offset : 0;
    sections_[which] = section;
  }

  /// Gives their offset.
  template <typename Records>
  uint64_t append(const Records& records, uint64_t alignment) {
    const uint64_t offset = (file_.size() + alignment - 1) / alignment * alignment;
    file_.resize(offset + std::span(records).size_bytes());
    write(offset, records);
    return offset;
  }

  template <typename Records>
  void write(uint64_t offset, const Records& records) {
    ISORUN_ASSERT(offset + std::span(records).size_bytes() <= file_.size());
    std::memcpy(file_.data() + offset, records.data(), std::span(records).size_bytes());
  }

  Object object_;
  std::vector<Elf64_Sym> symbols_ = object_.contents<Elf64_Sym>(object_.find(".symtab"));
  /// Both begin with a null entry.
  std::vector<Elf64_Sym> exports_ = std::vector<Elf64_Sym>(1);
  std::string export_names_ = std::string(1, '\0');
  std::array<Elf64_Shdr, End> sections_{};
  std::vector<std::byte> file_ = std::vector<std::byte>(sizeof(Elf64_Ehdr) + kSegmentCount * sizeof(Elf64_Phdr));
};

}  // namespace

std::vector<std::byte> link_code_object(std::span<const std::byte> object) { return Linker(object).link(); }

}  // namespace isorun::compiler::emit
