#pragma once

#include <cstdint>

#include "base/bytes.h"

/// Reads zip archives whose entries are stored or deflated. Offsets and signatures are those of PKWARE's APPNOTE,
/// section 4.3.
namespace isorun::io {
namespace zip {

inline constexpr uint32_t kLocalHeader = 0x04034b50;
inline constexpr uint32_t kCentralHeader = 0x02014b50;
inline constexpr uint32_t kEnd = 0x06054b50;
inline constexpr uint32_t kEnd64 = 0x06064b50;
inline constexpr uint32_t kEnd64Locator = 0x07064b50;
/// In a 32-bit field: the value is in the entry's 64-bit extension.
inline constexpr uint32_t kSeeExtension = 0xffffffff;
inline constexpr uint64_t kDeflated = 8;

}  // namespace zip

struct ZipEntry {
  std::string name;
  uint64_t method = 0;
  uint64_t crc = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

bool is_zip(const Bytes& file);

// Both throw a UserError for an archive that is damaged.

std::vector<ZipEntry> list_zip(const Bytes& file);
/// A stored entry is not copied. With `verifies`, its checksum must hold.
Bytes read_zip_entry(const Bytes& file, const ZipEntry& entry, bool verifies = true);

}  // namespace isorun::io
