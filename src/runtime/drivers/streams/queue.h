#pragma once

#include "runtime/drivers/streams/program.h"

namespace isorun::runtime::streams {

/// A stream of its own that runs a program, and the pinned memory that its copies go through.
class StreamQueue : public Queue {
 public:
  ~StreamQueue() override { drain(); }

  void submit(const Batch& batch) final;
  std::vector<double> profile(const Batch& batch) final;
  void upload(std::span<const std::byte> source, const Range& destination) final;
  void download(const Range& source, std::span<std::byte> destination) final;
  void copy(const Range& source, const Range& destination) final;
  void wait() final;

 protected:
  StreamQueue(std::shared_ptr<const Context> context, std::unique_ptr<Program> program);

  // The context is current in these two, and the batch's kernels are loaded.
  /// Puts the dispatches on the stream one by one.
  virtual void launch(const Batch& batch, const Arguments& arguments);
  /// Runs the dispatches one after another, waits, and gives the seconds of each.
  virtual std::vector<double> time(const Batch& batch, const Arguments& arguments) = 0;

  /// Launches `kernel` with the arguments at the front of `rest`, and takes those off it.
  void launch_next(int32_t kernel, std::span<const uint64_t>& rest);
  /// Waits for the stream whether or not its work fails, so that what that work uses may be destroyed.
  void drain() noexcept;

  const Program& program() const { return *program_; }
  Stream stream() const { return stream_.get(); }

 private:
  void synchronize();
  /// Pinned bytes that no queued copy uses.
  std::byte* reserve_staging(size_t size);

  std::shared_ptr<const Context> context_;
  const Api& api_;
  std::unique_ptr<Program> program_;
  Context::Owned<Stream> stream_;
  Context::Owned<void*> staging_;
  size_t staged_bytes_ = 0;
  Arguments arguments_;
};

}  // namespace isorun::runtime::streams
