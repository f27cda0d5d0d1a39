#pragma once

#include <array>

#include <optional>
#include "runtime/device/thread_pool.h"
#include "runtime/drivers/streams/fence.h"

namespace isorun::runtime::streams {

/// Copies between the host and a GPU, through a ring of pinned memory. While the copy engine moves one segment of the
/// ring, several threads fill or empty the next. Each call needs the context current, and a stream that follows those
/// of earlier calls.
class Staging {
 public:
  explicit Staging(const std::shared_ptr<const Context>& context);

  /// `is_urgent` spends more calls of the driver to end sooner.
  void upload(std::span<const std::byte> source, Address destination, Stream stream, bool is_urgent);
  /// Waits for `stream`.
  void download(Address source, std::span<std::byte> destination, Stream stream);
  /// Says that all copies have finished.
  void rewind();

 private:
  static constexpr size_t kSegments = 4;
  static constexpr size_t kSegmentBytes = size_t{2} << 20;

  std::byte* segment(size_t number) const;
  EventFence& fence(size_t number);
  void copy_on_host(std::byte* to, const std::byte* from, size_t size);

  std::shared_ptr<const Context> context_;
  const Api& api_;
  Context::Owned<void*> ring_;
  /// For each segment, the end of the copies that last used it.
  std::array<std::optional<EventFence>, kSegments> fences_;
  /// The segments that have been filled since the last rewind, and the bytes of the next.
  size_t filled_ = 0;
  size_t used_ = 0;
  std::optional<ThreadPool> threads_;
};

}  // namespace isorun::runtime::streams
