#include "base/os/file_status.h"

#include <sys/stat.h>

#include "base/os/files.h"

namespace isorun::os {

std::optional<FileStatus> file_status(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{
      {status.st_dev, status.st_ino}, static_cast<uint64_t>(status.st_size), modified_nanoseconds(status)};
}

}  // namespace isorun::os
