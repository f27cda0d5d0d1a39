#pragma once

#include <cstdint>
#include <string>

namespace isorun {

/// Keeps a file open, to tell whether it is written to under whatever name it has by then.
class FileWatch {
 public:
  struct Stamp {
    int64_t size = 0;
    /// Of the last change to its contents or its attributes, in nanoseconds. No program can set it back.
    int64_t changed = 0;
  };

  explicit FileWatch(const std::string& path);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  Stamp stamp() const;

 private:
  int file_ = -1;
};

}  // namespace isorun
