#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/os/files.h"

namespace isorun {
namespace {

/// Only root may give a file away, and a group that the file cannot keep must not pass its rights to another.
void inherit_access(int file, const struct stat& old) {
  const bool keeps_group = fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, -1, old.st_gid) == 0;
  fchmod(file, old.st_mode & (keeps_group ? 0777 : 0707));
}

}  // namespace

OutputFile::OutputFile(std::string path, Access access) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    // A device or a pipe must be written to, not replaced.
    file_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (file_ < 0) fail();
    return;
  }
  char resolved[PATH_MAX];
  destination_ = realpath(path_.c_str(), resolved) != nullptr ? resolved : path_;
  const std::string folder = destination_.substr(0, destination_.rfind('/') + 1);
  temporary_ = format("{}.isorun-{}-{:x}.partial", folder, getpid(), reinterpret_cast<uintptr_t>(this));

  const bool inherits = exists && access == Access::AsBefore;
  const int mode = inherits || access == Access::OwnerOnly ? 0600 : 0666;
  file_ = os::open_unnamed(folder + ".", mode);
  staging_ = file_ >= 0 ? Staging::Unnamed : Staging::Named;
  if (file_ < 0) file_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file_ < 0) fail();
  if (inherits) inherit_access(file_, status);
}

OutputFile::~OutputFile() {
  if (file_ >= 0) close(file_);
  if (staging_ == Staging::Named) unlink(temporary_.c_str());
}

void OutputFile::fail() const { user_error("{}: cannot write: {}", path_, std::strerror(errno)); }

void OutputFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::write_at(uint64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(file_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) done += written;
  }
}

void OutputFile::commit() {
  if (staging_ == Staging::Unnamed) {
    if (!os::name_unnamed(file_, temporary_)) fail();
    staging_ = Staging::Named;
  }
  if (close(std::exchange(file_, -1)) != 0) fail();
  if (staging_ == Staging::Named && std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail();
  staging_ = Staging::None;
}

void write_file(const std::string& path, std::string_view contents) {
  OutputFile file(path);
  file.append(std::as_bytes(std::span(contents)));
  file.commit();
}

void make_folders(const std::string& path, int mode) {
  size_t end = 0;
  do {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), mode) == 0) continue;
    const int cause = errno;
    struct stat status{};
    if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      user_error("{}: cannot make the folder: {}", folder, std::strerror(cause));
    }
  } while (end != std::string::npos);
}

}  // namespace isorun
