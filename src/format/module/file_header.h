#pragma once

#include <array>
#include <bit>

#include "base/hash.h"

namespace isorun::module {

static_assert(std::endian::native == std::endian::little, "module files are little-endian, and are used in place");

inline constexpr std::array<char, 8> kMagic = {'\x89', 'I', 'S', 'O', 'R', 'U', 'N', '\n'};
/// Changes whenever a runtime could misread a file of the version before, its code images included.
inline constexpr uint64_t kFormatVersion = 2;
inline constexpr uint64_t kOldestFormatVersion = 1;
inline constexpr uint64_t kBlobAlignment = 64;

/// The start of a module file. Blobs follow it, and the description ends the file.
struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  uint64_t description_offset = 0;
  uint64_t description_size = 0;
  Hash description_checksum;
};

static_assert(sizeof(FileHeader) == 48);

}  // namespace isorun::module
