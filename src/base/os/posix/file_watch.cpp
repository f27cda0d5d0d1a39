#include "base/file_watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os/files.h"

namespace isorun {

FileWatch::FileWatch(const std::string& path) : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (file_ < 0) user_error("{}: cannot open: {}", path, std::strerror(errno));
}

FileWatch::~FileWatch() { close(file_); }

FileWatch::Stamp FileWatch::stamp() const {
  struct stat status{};
  if (fstat(file_, &status) != 0) return {};
  return {status.st_size, os::changed_nanoseconds(status)};
}

}  // namespace isorun
