#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace isorun::api {

/// The mapped files that a model's weights still lie in. Writing into one would change the weights unseen.
class SourceFiles {
 public:
  void add(const std::string& path);

  bool empty() const { return stamps_.empty(); }
  /// Null for an index past the end.
  const char* path(size_t index) const { return index < stamps_.size() ? stamps_[index].path.c_str() : nullptr; }
  /// Whether `path` leads to one of them.
  bool contains(const std::string& path) const;

  /// Throws a UserError if one has been written to. Removing it, or renaming another over it, does no harm.
  void require_unchanged() const;

 private:
  struct Stamp {
    std::string path;
    std::pair<uint64_t, uint64_t> device_and_inode;
    std::pair<int64_t, int64_t> size_and_time;
  };

  static Stamp stamp_of(const std::string& path);

  std::vector<Stamp> stamps_;
};

}  // namespace isorun::api
