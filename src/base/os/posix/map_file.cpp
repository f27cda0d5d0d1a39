#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"

namespace isorun {

Bytes map_file(const std::string& path) {
  return map_open_file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
}

Bytes map_open_file(int file, const std::string& path) {
  if (file < 0) user_error("{}: cannot open: {}", path, std::strerror(errno));
  struct stat status{};
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* address = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int cause = errno;
  close(file);
  if (!regular)
    user_error("{}: {}", path, S_ISDIR(status.st_mode) ? "is a folder, not a file" : "is not a regular file");
  if (address == MAP_FAILED) user_error("{}: cannot read: {}", path, std::strerror(cause));
  if (size == 0) return {};
  std::shared_ptr<void> mapping(address, [size](void* start) { munmap(start, size); });
  return {std::move(mapping), {static_cast<const std::byte*>(address), size}, true};
}

}  // namespace isorun
