#include "runtime/drivers/streams/queue.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace isorun::runtime::streams {
namespace {

constexpr size_t kStagingBytes = 8 << 20;
/// An upload goes in pieces, so that the copy engine moves one while the host stages the next.
constexpr size_t kUploadPieceBytes = 256 << 10;

Address address_of(const Range& range) { return range.memory->address() + range.offset; }

}  // namespace

StreamQueue::StreamQueue(std::shared_ptr<const Context> context, std::unique_ptr<Program> program)
    : context_(std::move(context)), api_(context_->api()), program_(std::move(program)) {
  const Context::Scope scope(*context_);
  Stream stream = nullptr;
  api_.check(api_.stream_create(&stream, kNonBlockingStream), format("create a {} stream", api_.name));
  stream_ = context_->own(stream, api_.stream_destroy);
  void* staging = nullptr;
  api_.check(api_.allocate_pinned(&staging, kStagingBytes, 0), "allocate pinned memory");
  staging_ = context_->own(staging, api_.free_pinned);
}

void StreamQueue::submit(const Batch& batch) {
  const Context::Scope scope(*context_);
  program_->load(batch);
  program_->gather(batch, arguments_);
  launch(batch, arguments_);
}

std::vector<double> StreamQueue::profile(const Batch& batch) {
  const Context::Scope scope(*context_);
  program_->load(batch);
  program_->gather(batch, arguments_);
  return time(batch, arguments_);
}

void StreamQueue::launch(const Batch& batch, const Arguments& arguments) {
  std::span<const uint64_t> rest = arguments;
  for (const Dispatch& dispatch : batch.dispatches) launch_next(dispatch.kernel, rest);
}

void StreamQueue::launch_next(int32_t kernel, std::span<const uint64_t>& rest) {
  Launch how = program_->prepare(kernel, program_->take(kernel, rest));
  api_.check(api_.launch(how.function, how.groups, 1, 1, how.threads, 1, 1, how.shared_bytes, stream_.get(),
                         how.arguments.data(), nullptr),
             "launch a kernel");
}

void StreamQueue::drain() noexcept {
  const Context::Scope scope(*context_);
  api_.stream_synchronize(stream_.get());
}

void StreamQueue::upload(std::span<const std::byte> source, const Range& destination) {
  const Context::Scope scope(*context_);
  for (size_t done = 0; done < source.size(); done += kUploadPieceBytes) {
    const size_t size = std::min(kUploadPieceBytes, source.size() - done);
    std::byte* staged = reserve_staging(size);
    std::memcpy(staged, source.data() + done, size);
    api_.check(api_.copy_to_device(address_of(destination) + done, staged, size, stream_.get()), "copy to the GPU");
  }
}

void StreamQueue::download(const Range& source, std::span<std::byte> destination) {
  const Context::Scope scope(*context_);
  for (size_t done = 0; done < destination.size(); done += kStagingBytes) {
    const size_t size = std::min(kStagingBytes, destination.size() - done);
    std::byte* staged = reserve_staging(size);
    api_.check(api_.copy_to_host(staged, address_of(source) + done, size, stream_.get()), "copy from the GPU");
    synchronize();
    std::memcpy(destination.data() + done, staged, size);
  }
}

void StreamQueue::copy(const Range& source, const Range& destination) {
  if (source.size == 0) return;
  const Context::Scope scope(*context_);
  api_.check(api_.copy_on_device(address_of(destination), address_of(source), source.size, stream_.get()),
             "copy on the GPU");
}

void StreamQueue::wait() {
  const Context::Scope scope(*context_);
  synchronize();
}

void StreamQueue::synchronize() {
  api_.check(api_.stream_synchronize(stream_.get()), "finish the GPU's work");
  staged_bytes_ = 0;
}

std::byte* StreamQueue::reserve_staging(size_t size) {
  if (staged_bytes_ + size > kStagingBytes) synchronize();
  std::byte* start = static_cast<std::byte*>(staging_.get()) + staged_bytes_;
  staged_bytes_ += (size + 255) / 256 * 256;
  return start;
}

}  // namespace isorun::runtime::streams
