#include <atomic>
#include <cstring>

#include "base/error.h"
#include "base/file_watch.h"
#include "format/module/file.h"
#include "format/module/file_header.h"

namespace isorun::module {
namespace {

/// A module's weights and code are pages of its file, which show whatever is written there later.
class MappedModule {
 public:
  MappedModule(Bytes file, std::string path) : file_(std::move(file)), path_(std::move(path)) {
    if (file_.size() >= header_.size()) std::memcpy(header_.data(), file_.data(), header_.size());
  }

  void require_intact() {
    if (!is_intact()) user_error("{}: the module has been overwritten since it was loaded; load it again", path_);
  }

 private:
  bool is_intact() {
    const FileWatch::Stamp now = watch_.stamp();
    // The size comes first: reading a page past the end of a file kills the process.
    if (now.size != std::ssize(file_.span()) || std::memcmp(header_.data(), file_.data(), header_.size()) != 0)
      return false;
    if (now.changed == checked_) return true;
    // A new name, owner or date changes the stamp too, so the checksums decide.
    try {
      read_module(file_, path_);
    } catch (const UserError&) {
      return false;
    }
    checked_ = now.changed;
    return true;
  }

  Bytes file_;
  std::string path_;
  FileWatch watch_{path_};
  std::atomic<int64_t> checked_ = watch_.stamp().changed;
  std::array<std::byte, sizeof(FileHeader)> header_{};
};

}  // namespace

Module read_module_file(const Bytes& file, const std::string& path, int threads) {
  const auto mapped = std::make_shared<MappedModule>(file, path);
  Module module = read_module(file, path, threads);
  module.require_intact = [mapped] { mapped->require_intact(); };
  return module;
}

}  // namespace isorun::module
