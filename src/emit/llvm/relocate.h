#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace isorun::emit {

/// One reference to patch. Addresses are offsets in the file.
struct Relocation {
  uint32_t type;
  uint64_t place;
  /// The symbol's address plus the addend.
  uint64_t destination;
};

/// Links a 64-bit little-endian ELF object where it lies, taking each section's offset in the file as its address. A
/// kernel refers only to its own constants, and relative to itself, so the file then runs at any page boundary.
/// Throws an InternalError if the object imports a symbol.
void relocate(std::span<std::byte> object, void (*patch)(std::span<std::byte> object, const Relocation& relocation));

}  // namespace isorun::emit
