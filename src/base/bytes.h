#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace isorun {

/// Immutable bytes that keep their storage, a heap block or a mapped file, alive. Copies share the storage.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::vector<std::byte> bytes);
  Bytes(std::shared_ptr<const void> owner, std::span<const std::byte> view, bool file_backed = false)
      : owner_(std::move(owner)), view_(view), file_backed_(file_backed) {}

  static Bytes copy_of(std::span<const std::byte> bytes) {
    return Bytes(std::vector<std::byte>(bytes.begin(), bytes.end()));
  }

  const std::byte* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  std::span<const std::byte> span() const { return view_; }
  Bytes slice(size_t offset, size_t size) const;

  /// Lets go of the resident pages of file-backed bytes. They stay readable, at the cost of a page fault.
  void evict() const;

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> view_;
  bool file_backed_ = false;
};

/// Maps a whole file for reading. Throws a UserError that names the file and the cause.
Bytes map_file(const std::string& path);
/// The same for the descriptor `file`, which this closes. A negative one stands for the failure in errno.
Bytes map_open_file(int file, const std::string& path);

}  // namespace isorun
