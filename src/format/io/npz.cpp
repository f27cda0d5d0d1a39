#include "format/io/npz.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/output_file.h"
#include "format/io/npy.h"
#include "format/io/zip_codec.h"

// Offsets and signatures are those of PKWARE's APPNOTE, section 4.3.
namespace isorun::io {
namespace {

constexpr uint32_t kLocalHeader = 0x04034b50;
constexpr uint32_t kCentralHeader = 0x02014b50;
constexpr uint32_t kEnd = 0x06054b50;
constexpr uint32_t kEnd64 = 0x06064b50;
constexpr uint32_t kEnd64Locator = 0x07064b50;
/// In a 32-bit field: the value is in the entry's 64-bit extension.
constexpr uint32_t kSeeExtension = 0xffffffff;
constexpr uint64_t kDeflated = 8;

Bytes part(const Bytes& file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) user_error("the .npz archive is truncated or damaged");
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
  user_error("the .npz archive is truncated: it has no directory");
}

struct Entry {
  std::string name;
  uint64_t method = 0;
  uint64_t crc = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

/// Reads the directory entry at `position`, and moves that past it.
Entry read_entry(const Bytes& file, uint64_t& position) {
  const Bytes fixed = part(file, position, 46);
  const Bytes name = part(file, position + 46, number(fixed, 28, 2));
  const Bytes extensions = part(file, position + 46 + name.size(), number(fixed, 30, 2));
  position += 46 + name.size() + extensions.size() + number(fixed, 32, 2);
  Entry entry = {.name = {reinterpret_cast<const char*>(name.data()), name.size()},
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

Bytes contents(const Bytes& file, const Entry& entry) {
  if (entry.method != 0 && entry.method != kDeflated)
    user_error("compression method {} is not supported", entry.method);
  const Bytes header = part(file, entry.offset, 30);
  const Bytes stored = part(file, entry.offset + 30 + number(header, 26, 2) + number(header, 28, 2), entry.stored_size);
  Bytes bytes = entry.method == 0 ? stored : inflated(stored, entry.size);
  if (crc(bytes.span()) != entry.crc) user_error("it fails its checksum");
  return bytes;
}

/// Little-endian numbers, each with its width in bytes.
std::string record(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, width] : fields) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

/// What an entry's local header and its place in the directory share. Sizes are always in the 64-bit extension.
std::string common_fields(const Entry& entry, size_t extension_size) {
  constexpr uint64_t kUtf8Names = 1 << 11;
  constexpr uint64_t kFirstOfJanuary1980 = 0x21;
  return record({{45, 2}, {kUtf8Names, 2}, {0, 4}, {kFirstOfJanuary1980, 2}, {entry.crc, 4}}) +
         record({{kSeeExtension, 4}, {kSeeExtension, 4}, {entry.name.size(), 2}, {extension_size, 2}});
}

std::string local_header(const Entry& entry) {
  const std::string extension = record({{1, 2}, {16, 2}, {entry.size, 8}, {entry.size, 8}});
  return record({{kLocalHeader, 4}}) + common_fields(entry, extension.size()) + entry.name + extension;
}

std::string directory_entry(const Entry& entry) {
  const std::string extension = record({{1, 2}, {24, 2}, {entry.size, 8}, {entry.size, 8}, {entry.offset, 8}});
  return record({{kCentralHeader, 4}, {45, 2}}) + common_fields(entry, extension.size()) +
         record({{0, 6}, {0, 4}, {kSeeExtension, 4}}) + entry.name + extension;
}

std::string end_records(uint64_t count, uint64_t directory_offset, uint64_t directory_size) {
  return record({{kEnd64, 4}, {44, 8}, {45, 2}, {45, 2}, {0, 8}, {count, 8}, {count, 8}}) +
         record({{directory_size, 8}, {directory_offset, 8}}) +
         record({{kEnd64Locator, 4}, {0, 4}, {directory_offset + directory_size, 8}, {1, 4}}) +
         record({{kEnd, 4}, {0, 4}, {0xffff, 2}, {0xffff, 2}, {kSeeExtension, 4}, {kSeeExtension, 4}, {0, 2}});
}

}  // namespace

bool is_npz(const Bytes& file) {
  if (file.size() < 4) return false;
  const uint64_t signature = number(file, 0, 4);
  return signature == kLocalHeader || signature == kEnd || signature == kEnd64;
}

std::vector<NamedTensor> read_npz(const Bytes& file) {
  std::vector<NamedTensor> tensors;
  for (uint64_t position = find_directory(file); number(file, position, 4) == kCentralHeader;) {
    const Entry entry = read_entry(file, position);
    try {
      tensors.push_back(read_npy(contents(file, entry)));
    } catch (const UserError& error) {
      user_error("member \"{}\": {}", entry.name, error.what());
    }
    tensors.back().name = entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0));
  }
  return tensors;
}

void write_npz(const std::string& path, std::span<const NamedTensor> tensors) {
  OutputFile file(path);
  std::string directory;
  uint64_t offset = 0;
  for (const NamedTensor& named : tensors) {
    const auto [header, elements] = encode_npy(named.tensor);
    const Entry entry = {.name = named.name + ".npy",
                         .crc = crc(elements.span(), crc(std::as_bytes(std::span(header)))),
                         .size = header.size() + elements.size(),
                         .offset = offset};
    const std::string prefix = local_header(entry) + header;
    file.append(std::as_bytes(std::span(prefix)));
    file.append(elements.span());
    offset += prefix.size() + elements.size();
    directory += directory_entry(entry);
  }
  directory += end_records(tensors.size(), offset, directory.size());
  file.append(std::as_bytes(std::span(directory)));
  file.commit();
}

}  // namespace isorun::io
