#include "runtime/drivers/streams/queue.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace isorun::runtime::streams {
namespace {

Address address_of(const Range& range) { return range.memory->address() + range.offset; }

}  // namespace

StreamQueue::StreamQueue(std::shared_ptr<const Context> context, Program& program)
    : context_(std::move(context)), api_(context_->api()), program_(program), staging_(context_) {
  const Context::Scope scope(*context_);
  api_.check(api_.stream_create(&stream_, kNonBlockingStream), format("create a {} stream", api_.name));
  own_stream_ = context_->own(stream_, api_.stream_destroy);
}

void StreamQueue::switch_stream(StreamHandle stream) {
  stream_ = stream == 0 ? own_stream_.get() : reinterpret_cast<Stream>(stream);
  identity_.reset();
  if (left_behind_) wait_for(*left_behind_);
  left_behind_ = nullptr;
}

StreamIdentity StreamQueue::identity() {
  if (identity_ || api_.stream_identify == nullptr) return identity_;
  const Context::Scope scope(*context_);
  if (unsigned long long number = 0; api_.stream_identify(stream_, &number) == kSuccess) identity_ = number;
  return identity_;
}

std::shared_ptr<EventFence> StreamQueue::idle_fence() {
  // More than this are held by a caller who keeps every output.
  constexpr size_t kMostFences = 128;
  const auto idle = std::ranges::find_if(fences_, [](const auto& fence) { return fence.use_count() == 1; });
  // Taking a reference orders this thread after the one that dropped the last.
  if (idle != fences_.end()) return *idle;
  if (fences_.size() == kMostFences) fences_.erase(fences_.begin());
  return fences_.emplace_back(std::make_shared<EventFence>(context_));
}

std::shared_ptr<const Fence> StreamQueue::mark() {
  const Context::Scope scope(*context_);
  const std::shared_ptr<EventFence> fence = idle_fence();
  fence->record(stream_, identity());
  stream_ = own_stream_.get();
  identity_.reset();
  return left_behind_ = fence;
}

void StreamQueue::wait_for(const Fence& fence) { static_cast<const EventFence&>(fence).hold_back(stream_, identity()); }

void StreamQueue::submit(const Batch& batch) {
  const Context::Scope scope(*context_);
  program_.load(batch);
  program_.gather(batch, arguments_);
  launch(batch, arguments_);
}

std::vector<double> StreamQueue::profile(const Batch& batch) {
  const Context::Scope scope(*context_);
  program_.load(batch);
  program_.gather(batch, arguments_);
  return time(batch, arguments_);
}

void StreamQueue::launch(const Batch& batch, const Arguments& arguments) {
  std::span<const uint64_t> rest = arguments;
  for (const Dispatch& dispatch : batch.dispatches) launch_next(dispatch.kernel, rest);
}

void StreamQueue::launch_next(int32_t kernel, std::span<const uint64_t>& rest) {
  Launch how = program_.prepare(kernel, program_.take(kernel, rest));
  api_.check(api_.launch(how.function, how.groups, 1, 1, how.threads, 1, 1, how.shared_bytes, stream_,
                         how.arguments.data(), nullptr),
             "launch a kernel");
}

void StreamQueue::drain() noexcept {
  const Context::Scope scope(*context_);
  if (left_behind_) api_.event_synchronize(left_behind_->event());
  api_.stream_synchronize(own_stream_.get());
}

void StreamQueue::upload(std::span<const std::byte> source, const Range& destination) {
  const Context::Scope scope(*context_);
  if (!source.empty()) staging_.upload(source, address_of(destination), stream_, !has_company_);
}

void StreamQueue::download(const Range& source, std::span<std::byte> destination) {
  const Context::Scope scope(*context_);
  if (!destination.empty()) staging_.download(address_of(source), destination, stream_);
}

void StreamQueue::copy(const Range& source, const Range& destination) {
  if (source.size == 0) return;
  const Context::Scope scope(*context_);
  api_.check(api_.copy_on_device(address_of(destination), address_of(source), source.size, stream_), "copy on the GPU");
}

void StreamQueue::wait() {
  const Context::Scope scope(*context_);
  api_.check(api_.stream_synchronize(stream_), "finish the GPU's work");
  staging_.rewind();
}

}  // namespace isorun::runtime::streams
