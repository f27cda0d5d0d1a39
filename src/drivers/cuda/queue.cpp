#include "drivers/cuda/queue.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "drivers/cuda/graphs.h"

namespace isorun::runtime::cuda {
namespace {

constexpr size_t kStagingBytes = 8 << 20;
/// An upload goes in pieces, so that the copy engine moves one while the host stages the next.
constexpr size_t kUploadPieceBytes = 256 << 10;
/// Batches this short are launched faster than a graph is updated.
constexpr size_t kMaxDirectLaunches = 2;

Address address_of(const Range& range) { return range.memory->address() + range.offset; }

class CudaQueue final : public Queue {
 public:
  CudaQueue(std::shared_ptr<const Context> context, const module::Code& code)
      : context_(std::move(context)), api_(context_->api()), program_(*context_, code), graphs_(program_) {
    const Context::Scope scope(*context_);
    Stream stream = nullptr;
    api_.check(api_.stream_create(&stream, kNonBlockingStream), "create a CUDA stream");
    stream_ = context_->own(stream, api_.stream_destroy);
    void* staging = nullptr;
    api_.check(api_.allocate_pinned(&staging, kStagingBytes, 0), "allocate pinned memory");
    staging_ = context_->own(staging, api_.free_pinned);
  }

  ~CudaQueue() override {
    const Context::Scope scope(*context_);
    api_.stream_synchronize(stream_.get());
  }

  void submit(const Batch& batch) override {
    const Context::Scope scope(*context_);
    program_.load(batch);
    program_.gather(batch, arguments_);
    if (batch.dispatches.size() > kMaxDirectLaunches) return graphs_.launch(batch, arguments_, stream_.get());

    std::span<const uint64_t> rest = arguments_;
    for (const Dispatch& dispatch : batch.dispatches) {
      const Launch launch = program_.prepare(dispatch.kernel, program_.take(dispatch.kernel, rest));
      const KernelNodeParameters& how = launch.parameters();
      api_.check(api_.launch(how.function, how.grid[0], 1, 1, how.block[0], 1, 1, how.shared_bytes, stream_.get(),
                             how.arguments, nullptr),
                 "launch a kernel");
    }
  }

  std::vector<double> profile(const Batch& batch) override {
    const Context::Scope scope(*context_);
    program_.load(batch);
    program_.gather(batch, arguments_);
    return time_dispatches(program_, batch, arguments_, stream_.get());
  }

  void upload(std::span<const std::byte> source, const Range& destination) override {
    const Context::Scope scope(*context_);
    for (size_t done = 0; done < source.size(); done += kUploadPieceBytes) {
      const size_t size = std::min(kUploadPieceBytes, source.size() - done);
      std::byte* staged = reserve_staging(size);
      std::memcpy(staged, source.data() + done, size);
      api_.check(api_.copy_to_device(address_of(destination) + done, staged, size, stream_.get()), "copy to the GPU");
    }
  }

  void download(const Range& source, std::span<std::byte> destination) override {
    const Context::Scope scope(*context_);
    for (size_t done = 0; done < destination.size(); done += kStagingBytes) {
      const size_t size = std::min(kStagingBytes, destination.size() - done);
      std::byte* staged = reserve_staging(size);
      api_.check(api_.copy_to_host(staged, address_of(source) + done, size, stream_.get()), "copy from the GPU");
      synchronize();
      std::memcpy(destination.data() + done, staged, size);
    }
  }

  void copy(const Range& source, const Range& destination) override {
    if (source.size == 0) return;
    const Context::Scope scope(*context_);
    api_.check(api_.copy_on_device(address_of(destination), address_of(source), source.size, stream_.get()),
               "copy on the GPU");
  }

  void wait() override {
    const Context::Scope scope(*context_);
    synchronize();
  }

 private:
  void synchronize() {
    api_.check(api_.stream_synchronize(stream_.get()), "finish the GPU's work");
    staged_bytes_ = 0;
  }

  /// Pinned bytes that no queued copy uses.
  std::byte* reserve_staging(size_t size) {
    if (staged_bytes_ + size > kStagingBytes) synchronize();
    std::byte* start = static_cast<std::byte*>(staging_.get()) + staged_bytes_;
    staged_bytes_ += (size + 255) / 256 * 256;
    return start;
  }

  std::shared_ptr<const Context> context_;
  const Api& api_;
  Program program_;
  GraphCache graphs_;
  Context::Owned<Stream> stream_;
  Context::Owned<void*> staging_;
  size_t staged_bytes_ = 0;
  Arguments arguments_;
};

}  // namespace

std::unique_ptr<Queue> create_queue(std::shared_ptr<const Context> context, const module::Code& code) {
  return std::make_unique<CudaQueue>(std::move(context), code);
}

}  // namespace isorun::runtime::cuda
