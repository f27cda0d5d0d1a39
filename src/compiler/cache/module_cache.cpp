#include "compiler/cache/module_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/os/files.h"
#include "base/output_file.h"
#include "base/units.h"
#include "format/module/file.h"
#include "format/module/footprint.h"

namespace isorun::compiler::cache {
namespace {

/// Starts the metadata key of a dependency. Its path follows, and the value is its checksum.
constexpr std::string_view kDependencyKey = "isorun.cache.dependency:";
constexpr std::string_view kSuffix = ".isorun";
constexpr size_t kKeyDigits = 32;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_dependency(const std::pair<std::string, std::string>& note) { return note.first.starts_with(kDependencyKey); }

/// Only such files are ever removed, whatever else the folder holds.
bool is_entry_name(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kKeyDigits && name.substr(kKeyDigits) == kSuffix;
}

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

class TrustedFolder {
 public:
  explicit TrustedFolder(const std::string& path)
      : path_(path), folder_(open_trusted(AT_FDCWD, path, O_DIRECTORY, path)) {}
  TrustedFolder(const TrustedFolder&) = delete;
  ~TrustedFolder() { close(folder_); }

  module::Module read(const std::string& name, int threads) const {
    const std::string path = format("{}/{}", path_, name);
    return module::read_module(map_open_file(open_trusted(folder_, name, O_NOFOLLOW, path), path), path, threads);
  }

 private:
  std::string path_;
  int folder_;
};

std::string name_of(const Hash& key) { return format("{}{}", to_string(key), kSuffix); }

uint64_t blob_bytes(const module::Module& module) {
  uint64_t bytes = module::weight_bytes(module);
  for (const module::Executable& executable : module.executables) bytes += module::code_bytes(executable);
  return bytes;
}

}  // namespace

std::string default_folder() {
  if (std::string chosen = environment("ISORUN_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/isorun";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/isorun";
}

uint64_t default_capacity() {
  const std::string text = environment("ISORUN_CACHE_MAX_MB");
  if (text.empty()) return uint64_t{8} << 30;
  if (text.size() > 12 || text.find_first_not_of("0123456789") != std::string::npos) {
    user_error("ISORUN_CACHE_MAX_MB is \"{}\"; it must be a whole number of megabytes", text);
  }
  return std::stoull(text) << 20;
}

std::string ModuleCache::path_of(const Hash& key) const { return format("{}/{}", folder_, name_of(key)); }

std::optional<module::Module> ModuleCache::find(const Hash& key) const {
  const std::string path = path_of(key);
  try {
    module::Module module = TrustedFolder(folder_).read(name_of(key), threads_);
    for (const auto& note : module.metadata) {
      if (!is_dependency(note)) continue;
      const Bytes contents = map_file(note.first.substr(kDependencyKey.size()));
      if (to_string(module::checksum(contents)) != note.second) return std::nullopt;
    }
    std::erase_if(module.metadata, is_dependency);
    // Marks it as recently used. In a read-only cache this fails, and nothing is evicted either.
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return module;
  } catch (const UserError&) {
    return std::nullopt;
  }
}

module::Module ModuleCache::store(const Hash& key, module::Module module,
                                  std::span<const Dependency> dependencies) const {
  const uint64_t bytes = blob_bytes(module);
  if (bytes > capacity_) {
    user_error("it takes {}, and the cache holds {}; raise ISORUN_CACHE_MAX_MB", bytes_text(bytes),
               bytes_text(capacity_));
  }
  for (const Dependency& dependency : dependencies) {
    module.metadata.emplace_back(std::string(kDependencyKey) + dependency.path, to_string(dependency.checksum));
  }
  make_folders(folder_, 0700);
  const TrustedFolder folder(folder_);
  shrink_to(capacity_ - bytes);
  const std::string path = path_of(key);
  // Anything else in its place, such as a pipe, would be written to instead of replaced.
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) unlink(path.c_str());
  OutputFile file(path, OutputFile::Access::OwnerOnly);
  module::write_module(module, file, threads_);
  module::Module stored = folder.read(name_of(key), threads_);
  std::erase_if(stored.metadata, is_dependency);
  return stored;
}

void ModuleCache::shrink_to(uint64_t bytes) const {
  struct Entry {
    int64_t last_used;
    std::string path;
    uint64_t size;
  };
  std::vector<Entry> entries;
  DIR* folder = opendir(folder_.c_str());
  if (folder == nullptr) return;
  while (const dirent* item = readdir(folder)) {
    const std::string path = folder_ + "/" + item->d_name;
    struct stat status{};
    if (!is_entry_name(item->d_name) || stat(path.c_str(), &status) != 0) continue;
    // Entries hold weights. One that others can read is made private.
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) chmod(path.c_str(), status.st_mode & S_IRWXU);
    entries.push_back({os::modified_nanoseconds(status), path, static_cast<uint64_t>(status.st_size)});
  }
  closedir(folder);

  std::ranges::sort(entries, std::greater(), &Entry::last_used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > bytes) unlink(entry.path.c_str());
  }
}

}  // namespace isorun::compiler::cache
