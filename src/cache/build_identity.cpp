#include "cache/build_identity.h"

#include <link.h>

#include <algorithm>

namespace isorun::cache {
namespace {

using Segment = ElfW(Phdr);
using NoteHeader = ElfW(Nhdr);

std::optional<Hash> find_build_note(const std::byte* notes, const Segment& segment) {
  const size_t alignment = std::max<size_t>(4, segment.p_align);
  const auto aligned = [&](size_t offset) { return (offset + alignment - 1) / alignment * alignment; };
  for (size_t offset = 0; offset + sizeof(NoteHeader) <= segment.p_memsz;) {
    const auto* note = reinterpret_cast<const NoteHeader*>(notes + offset);
    const size_t contents = aligned(offset + sizeof(NoteHeader) + note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID) return hash_bytes({notes + contents, note->n_descsz});
    offset = aligned(contents + note->n_descsz);
  }
  return std::nullopt;
}

int visit_object(dl_phdr_info* object, size_t, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit_object) - object->dlpi_addr;
  const auto holds_this_code = [&](const Segment& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  auto& identity = *static_cast<std::optional<Hash>*>(result);
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE || identity) continue;
    identity = find_build_note(reinterpret_cast<const std::byte*>(object->dlpi_addr + segment.p_vaddr), segment);
  }
  return 1;
}

}  // namespace

std::optional<Hash> build_identity() {
  std::optional<Hash> identity;
  dl_iterate_phdr(visit_object, &identity);
  return identity;
}

}  // namespace isorun::cache
