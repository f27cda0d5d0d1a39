#include "runtime/drivers/streams/staging.h"

#include <algorithm>
#include <cstring>

#include "runtime/device/host_limits.h"

namespace isorun::runtime::streams {
namespace {

/// One thread's share of a copy. A small upload also goes in such pieces, so that its two halves overlap.
constexpr size_t kPieceBytes = size_t{256} << 10;
/// From this size on, a copy repays waking other threads.
constexpr size_t kParallelBytes = size_t{1} << 20;

}  // namespace

Staging::Staging(const std::shared_ptr<const Context>& context) : context_(context), api_(context->api()) {
  const Context::Scope scope(*context_);
  void* ring = nullptr;
  api_.check(api_.allocate_pinned(&ring, kSegments * kSegmentBytes, 0), "allocate pinned memory");
  ring_ = context_->own(ring, api_.free_pinned);
}

std::byte* Staging::segment(size_t number) const {
  return static_cast<std::byte*>(ring_.get()) + number % kSegments * kSegmentBytes;
}

EventFence& Staging::fence(size_t number) {
  std::optional<EventFence>& place = fences_[number % kSegments];
  return place ? *place : place.emplace(context_);
}

void Staging::copy_on_host(std::byte* to, const std::byte* from, size_t size) {
  if (size < kParallelBytes) {
    std::memcpy(to, from, size);
    return;
  }
  if (!threads_) threads_.emplace(std::min<int>(available_cpus(), kSegmentBytes / kPieceBytes));
  threads_->run(static_cast<int64_t>((size + kPieceBytes - 1) / kPieceBytes), [&](int64_t piece, int) {
    const size_t offset = piece * kPieceBytes;
    std::memcpy(to + offset, from + offset, std::min(kPieceBytes, size - offset));
  });
}

void Staging::upload(std::span<const std::byte> source, Address destination, Stream stream, bool is_urgent) {
  const size_t most = is_urgent && source.size() < kParallelBytes ? kPieceBytes : kSegmentBytes;
  for (size_t done = 0; done < source.size(); done += most) {
    const size_t size = std::min(most, source.size() - done);
    if (used_ + size > kSegmentBytes) {
      fence(filled_++).record(stream);
      if (filled_ >= kSegments) fence(filled_).wait();
      used_ = 0;
    }
    std::byte* staged = segment(filled_) + used_;
    used_ += (size + 255) / 256 * 256;
    copy_on_host(staged, source.data() + done, size);
    api_.check(api_.copy_to_device(destination + done, staged, size, stream), "copy to the GPU");
  }
}

/// The stream's order keeps these copies from overwriting an upload that still waits in the ring.
void Staging::download(Address source, std::span<std::byte> destination, Stream stream) {
  const size_t count = (destination.size() + kSegmentBytes - 1) / kSegmentBytes;
  const auto size_of = [&](size_t i) { return std::min(kSegmentBytes, destination.size() - i * kSegmentBytes); };
  for (size_t started = 0, done = 0; done < count; ++done) {
    for (; started < std::min(count, done + kSegments); ++started) {
      api_.check(api_.copy_to_host(segment(started), source + started * kSegmentBytes, size_of(started), stream),
                 "copy from the GPU");
      if (started + 1 < count) fence(started).record(stream);
    }
    if (done + 1 < count) {
      fence(done).wait();
    } else {
      api_.check(api_.stream_synchronize(stream), "finish the GPU's work");
      rewind();
    }
    copy_on_host(destination.data() + done * kSegmentBytes, segment(done), size_of(done));
  }
}

void Staging::rewind() { filled_ = used_ = 0; }

}  // namespace isorun::runtime::streams
