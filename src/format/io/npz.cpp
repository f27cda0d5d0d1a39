#include "format/io/npz.h"

#include "base/error.h"
#include "base/output_file.h"
#include "format/io/npy.h"
#include "format/io/zip.h"
#include "format/io/zip_codec.h"

namespace isorun::io {
namespace {

using namespace zip;

/// Little-endian numbers, each with its width in bytes.
std::string record(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, width] : fields) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

/// What an entry's local header and its place in the directory share. Sizes are always in the 64-bit extension.
std::string common_fields(const ZipEntry& entry, size_t extension_size) {
  constexpr uint64_t kUtf8Names = 1 << 11;
  constexpr uint64_t kFirstOfJanuary1980 = 0x21;
  return record({{45, 2}, {kUtf8Names, 2}, {0, 4}, {kFirstOfJanuary1980, 2}, {entry.crc, 4}}) +
         record({{kSeeExtension, 4}, {kSeeExtension, 4}, {entry.name.size(), 2}, {extension_size, 2}});
}

std::string local_header(const ZipEntry& entry) {
  const std::string extension = record({{1, 2}, {16, 2}, {entry.size, 8}, {entry.size, 8}});
  return record({{kLocalHeader, 4}}) + common_fields(entry, extension.size()) + entry.name + extension;
}

std::string directory_entry(const ZipEntry& entry) {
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

bool is_npz(const Bytes& file) { return is_zip(file); }

std::vector<NamedTensor> read_npz(const Bytes& file) {
  std::vector<NamedTensor> tensors;
  for (const ZipEntry& entry : list_zip(file)) {
    try {
      tensors.push_back(read_npy(read_zip_entry(file, entry)));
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
    const ZipEntry entry = {.name = named.name + ".npy",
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
