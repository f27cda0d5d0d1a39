#include "api/core/source_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/file_status.h"

namespace isorun::api {

SourceFiles::Stamp SourceFiles::stamp_of(const std::string& path) {
  const os::FileStatus status = os::file_status(path).value_or(os::FileStatus{});
  return {path, status.identity, {status.bytes, status.modified_nanoseconds}};
}

void SourceFiles::add(const std::string& path) { stamps_.push_back(stamp_of(path)); }

bool SourceFiles::contains(const std::string& path) const {
  return std::ranges::count(stamps_, stamp_of(path).device_and_inode, &Stamp::device_and_inode) != 0;
}

void SourceFiles::require_unchanged() const {
  for (const Stamp& then : stamps_) {
    const Stamp now = stamp_of(then.path);
    if (now.device_and_inode == then.device_and_inode && now.size_and_time != then.size_and_time) {
      user_error("{}: the file has been overwritten since the model was read from it; load the model again", then.path);
    }
  }
}

}  // namespace isorun::api
