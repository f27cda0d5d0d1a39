#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/function_ref.h"

namespace isorun::compiler::emit {

/// One reference to patch. Addresses are offsets in the file.
struct Relocation {
  uint32_t type;
  uint64_t place;
  /// The symbol's address plus the addend.
  uint64_t destination;
};

using Patch = FunctionRef<void(std::span<std::byte> object, const Relocation& relocation)>;

/// Links a little-endian ELF object where it lies, taking each section's offset in the file as its address. A kernel
/// refers only to its own constants, and relative to itself, so the file then runs at any page boundary.
/// Throws an InternalError if the object imports a symbol.
void relocate(std::span<std::byte> object, Patch patch);

/// Sets `count` bits of the 32-bit instruction at `place`, from bit `first` up, to the low bits of `value`.
void set_bits(std::span<std::byte> object, uint64_t place, int first, int count, uint64_t value);

}  // namespace isorun::compiler::emit
