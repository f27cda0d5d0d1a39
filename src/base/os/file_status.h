#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace isorun::os {

struct FileStatus {
  /// Equal for two paths of one file.
  std::pair<uint64_t, uint64_t> identity;
  uint64_t bytes = 0;
  int64_t modified_nanoseconds = 0;
};

/// Follows symbolic links. Gives nothing if there is no such file.
std::optional<FileStatus> file_status(const std::string& path);

}  // namespace isorun::os
