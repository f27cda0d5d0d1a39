#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace isorun {

/// A file that appears under its name whole, on `commit`, or not at all. Failures are UserErrors that name it.
class OutputFile {
 public:
  enum class Access : uint8_t {
    AsBefore,  ///< That of the file that it replaces, else what the umask allows.
    OwnerOnly,
  };

  explicit OutputFile(std::string path, Access access = Access::AsBefore);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void append(std::span<const std::byte> bytes);
  /// Several threads may write different parts at once.
  void write_at(uint64_t offset, std::span<const std::byte> bytes) const;
  void commit();

 private:
  enum class Staging : uint8_t { Unnamed, Named, None };

  [[noreturn]] void fail() const;

  std::string path_;
  std::string destination_;
  std::string temporary_;
  Staging staging_ = Staging::None;
  int file_ = -1;
};

void write_file(const std::string& path, std::string_view contents);

/// Makes a folder and those above it, where they are missing.
void make_folders(const std::string& path, int mode = 0777);

}  // namespace isorun
