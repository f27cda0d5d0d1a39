#include "compiler/cache/module_cache.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/os/file_status.h"
#include "base/os/private_folder.h"
#include "base/output_file.h"
#include "base/units.h"
#include "format/module/file.h"
#include "format/module/footprint.h"

namespace isorun::compiler::cache {
namespace {

namespace fs = std::filesystem;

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

std::string name_of(const Hash& key) { return format("{}{}", to_string(key), kSuffix); }

uint64_t blob_bytes(const module::Module& module) {
  uint64_t bytes = module::embedded_weight_bytes(module);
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

std::optional<module::Module> ModuleCache::find(
    const Hash& key, const std::function<void(const std::string&, const Bytes&)>& on_dependency) const {
  const std::string path = path_of(key);
  try {
    const os::PrivateFolder folder(folder_);
    module::Module module = module::read_module(folder.map(name_of(key)), path, threads_);
    std::vector<std::pair<std::string, Bytes>> files;
    for (const auto& note : module.metadata) {
      if (!is_dependency(note)) continue;
      const std::string file = note.first.substr(kDependencyKey.size());
      const Bytes& contents = files.emplace_back(file, map_file(file)).second;
      if (to_string(module::checksum(contents)) != note.second) return std::nullopt;
    }
    for (const auto& [file, contents] : files) {
      if (on_dependency) on_dependency(file, contents);
    }
    std::erase_if(module.metadata, is_dependency);
    folder.mark_used(name_of(key));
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
  const os::PrivateFolder folder(folder_);
  shrink_to(capacity_ - bytes);
  const std::string path = path_of(key);
  // Anything else in its place, such as a pipe, would be written to instead of replaced.
  if (std::error_code ignored; !fs::is_regular_file(fs::symlink_status(path, ignored))) fs::remove(path, ignored);
  OutputFile file(path, OutputFile::Access::OwnerOnly);
  module::write_module(module, file, threads_);
  module::Module stored = module::read_module(folder.map(name_of(key)), path, threads_);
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
  const os::PrivateFolder folder(folder_);
  std::error_code ignored;
  for (const fs::directory_entry& item : fs::directory_iterator(folder_, ignored)) {
    const std::string name = item.path().filename();
    const std::optional<os::FileStatus> status = is_entry_name(name) ? os::file_status(item.path()) : std::nullopt;
    if (!status) continue;
    // Entries hold weights.
    folder.hide_from_others(name);
    entries.push_back({status->modified_nanoseconds, item.path(), status->bytes});
  }

  std::ranges::sort(entries, std::greater(), &Entry::last_used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > bytes) fs::remove(entry.path, ignored);
  }
}

}  // namespace isorun::compiler::cache
