#pragma once

#include <string>

#include "base/bytes.h"

namespace isorun::os {

/// An open folder that no other user can write to, for files that hold native code and weights.
class PrivateFolder {
 public:
  /// Throws a UserError if it cannot be opened, or others can write to it.
  explicit PrivateFolder(const std::string& path);
  PrivateFolder(const PrivateFolder&) = delete;
  ~PrivateFolder();

  /// Throws a UserError in the same cases, and for a symbolic link.
  Bytes map(const std::string& name) const;

  // These do nothing where they are not allowed, as in a read-only folder.

  void mark_used(const std::string& name) const;
  void hide_from_others(const std::string& name) const;

 private:
  std::string path_;
  int folder_;
};

}  // namespace isorun::os
