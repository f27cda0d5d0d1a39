#pragma once

#include <functional>
#include <optional>

#include "format/module/module.h"

namespace isorun::compiler::cache {

/// $ISORUN_CACHE_DIR, else isorun under $XDG_CACHE_HOME or ~/.cache; "" if none of those is set.
std::string default_folder();

/// $ISORUN_CACHE_MAX_MB in bytes, else 8 GiB.
uint64_t default_capacity();

/// A file that a module was made from, and that its key could not cover because only compiling revealed it.
struct Dependency {
  std::string path;
  /// module::checksum of its contents.
  Hash checksum;
};

/// Compiled modules on disk, one file each. Files are replaced and removed but never changed, so any number of
/// processes may share a folder without locks, and a module in use outlives its file. Only their owner can read them,
/// and a folder that others can write to is not used.
class ModuleCache {
 public:
  ModuleCache(std::string folder, uint64_t capacity, int threads = 1)
      : folder_(std::move(folder)), capacity_(capacity), threads_(threads) {}

  /// Nothing if the entry is missing or damaged, or a dependency has changed. Otherwise `on_dependency`, if it is set,
  /// is told of each.
  std::optional<module::Module> find(
      const Hash& key, const std::function<void(const std::string&, const Bytes&)>& on_dependency = {}) const;

  /// Stores `module`, evicting those unused for longest to make room, and gives it as read back from its file.
  /// Throws a UserError if it is too large or cannot be written.
  module::Module store(const Hash& key, module::Module module, std::span<const Dependency> dependencies) const;

 private:
  std::string path_of(const Hash& key) const;
  void shrink_to(uint64_t bytes) const;

  std::string folder_;
  uint64_t capacity_;
  int threads_;
};

}  // namespace isorun::compiler::cache
