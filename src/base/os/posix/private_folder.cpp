#include "base/os/private_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace isorun::os {
namespace {

bool only_user_writes(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Modules hold native code, so none is taken from where another user could have put it. What is checked is what has
/// been opened, so that nothing can be swapped in between.
int open_trusted(int parent, const std::string& name, int flags, const std::string& path) {
  const int file = openat(parent, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
  if (file < 0) user_error("{}: cannot open: {}", path, std::strerror(errno));
  if (struct stat status{}; fstat(file, &status) == 0 && only_user_writes(status)) return file;
  close(file);
  user_error(
      "{}: others can write to it, and it holds native code; run chmod go-w on it, or set ISORUN_CACHE_DIR to a folder "
      "of your own",
      path);
}

}  // namespace

PrivateFolder::PrivateFolder(const std::string& path)
    : path_(path), folder_(open_trusted(AT_FDCWD, path, O_DIRECTORY, path)) {}

PrivateFolder::~PrivateFolder() { close(folder_); }

Bytes PrivateFolder::map(const std::string& name) const {
  const std::string path = format("{}/{}", path_, name);
  return map_open_file(open_trusted(folder_, name, O_NOFOLLOW, path), path);
}

void PrivateFolder::mark_used(const std::string& name) const { utimensat(folder_, name.c_str(), nullptr, 0); }

void PrivateFolder::hide_from_others(const std::string& name) const {
  struct stat status{};
  if (fstatat(folder_, name.c_str(), &status, 0) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fchmodat(folder_, name.c_str(), status.st_mode & S_IRWXU, 0);
  }
}

}  // namespace isorun::os
