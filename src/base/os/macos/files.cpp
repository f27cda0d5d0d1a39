#include "base/os/files.h"

#include <sys/stat.h>

#include <cerrno>

namespace isorun::os {

int open_unnamed(const std::string&, int) { return -1; }

bool name_unnamed(int, const std::string&) {
  errno = ENOTSUP;
  return false;
}

int64_t modified_nanoseconds(const struct stat& status) {
  return int64_t{status.st_mtimespec.tv_sec} * 1'000'000'000 + status.st_mtimespec.tv_nsec;
}

int64_t changed_nanoseconds(const struct stat& status) {
  return int64_t{status.st_ctimespec.tv_sec} * 1'000'000'000 + status.st_ctimespec.tv_nsec;
}

}  // namespace isorun::os
