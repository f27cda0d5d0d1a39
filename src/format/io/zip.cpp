#include "format/io/zip.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "format/io/zip_codec.h"

namespace isorun::io {
namespace {

using namespace zip;

Bytes part(const Bytes& file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) user_error("the archive is truncated or damaged");
  return file.slice(offset, size);
}

uint64_t number(const Bytes& file, uint64_t offset, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, part(file, offset, width).data(), width);
  return value;
}

uint64_t find_directory(const Bytes& file) {
  // A comment of up to 64 KiB may follow the end record.
  for (uint64_t distance = 22; distance <= std::min<uint64_t>(file.size(), 22 + 0xffff); ++distance) {
    const uint64_t end = file.size() - distance;
    if (number(file, end, 4) != kEnd) continue;
    const bool is_zip64 = end >= 20 && number(file, end - 20, 4) == kEnd64Locator;
    return is_zip64 ? number(file, number(file, end - 12, 8) + 48, 8) : number(file, end + 16, 4);
  }
  user_error("the archive is truncated: it has no directory");
}

/// Reads the directory entry at `position`, and moves that past it.
ZipEntry read_entry(const Bytes& file, uint64_t& position) {
  const Bytes fixed = part(file, position, 46);
  const Bytes name = part(file, position + 46, number(fixed, 28, 2));
  const Bytes extensions = part(file, position + 46 + name.size(), number(fixed, 30, 2));
  position += 46 + name.size() + extensions.size() + number(fixed, 32, 2);
  ZipEntry entry = {.name = {reinterpret_cast<const char*>(name.data()), name.size()},
                    .method = number(fixed, 10, 2),
                    .crc = number(fixed, 16, 4),
                    .stored_size = number(fixed, 20, 4),
                    .size = number(fixed, 24, 4),
                    .offset = number(fixed, 42, 4)};
  for (uint64_t start = 0; start + 4 <= extensions.size(); start += 4 + number(extensions, start + 2, 2)) {
    if (number(extensions, start, 2) != 1) continue;
    uint64_t next = start + 4;
    for (uint64_t* field : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (*field != kSeeExtension) continue;
      *field = number(extensions, next, 8);
      next += 8;
    }
  }
  return entry;
}

}  // namespace

bool is_zip(const Bytes& file) {
  if (file.size() < 4) return false;
  const uint64_t signature = number(file, 0, 4);
  return signature == kLocalHeader || signature == kEnd || signature == kEnd64;
}

std::vector<ZipEntry> list_zip(const Bytes& file) {
  std::vector<ZipEntry> entries;
  for (uint64_t position = find_directory(file); number(file, position, 4) == kCentralHeader;) {
    entries.push_back(read_entry(file, position));
  }
  return entries;
}

Bytes read_zip_entry(const Bytes& file, const ZipEntry& entry, bool verifies) {
  if (entry.method != 0 && entry.method != kDeflated)
    user_error("compression method {} is not supported", entry.method);
  const Bytes header = part(file, entry.offset, 30);
  const Bytes stored = part(file, entry.offset + 30 + number(header, 26, 2) + number(header, 28, 2), entry.stored_size);
  Bytes bytes = entry.method == 0 ? stored : inflated(stored, entry.size);
  if (verifies && crc(bytes.span()) != entry.crc) user_error("it fails its checksum");
  return bytes;
}

}  // namespace isorun::io
