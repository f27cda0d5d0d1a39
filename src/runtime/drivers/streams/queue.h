#pragma once

#include "runtime/drivers/streams/program.h"
#include "runtime/drivers/streams/staging.h"

namespace isorun::runtime::streams {

/// Runs a program on a stream of its own, or on the caller's.
class StreamQueue : public Queue {
 public:
  ~StreamQueue() override { drain(); }

  void submit(const Batch& batch) final;
  std::vector<double> profile(const Batch& batch) final;
  void upload(std::span<const std::byte> source, const Range& destination) final;
  void download(const Range& source, std::span<std::byte> destination) final;
  void copy(const Range& source, const Range& destination) final;
  void wait() final;
  void expect_company(bool has_company) final { has_company_ = has_company; }
  std::shared_ptr<const Fence> mark() final;
  void wait_for(const Fence& fence) final;

 protected:
  StreamQueue(std::shared_ptr<const Context> context, Program& program);

  /// For a driver that takes the streams of callers, this is `use_stream`.
  void switch_stream(StreamHandle stream);

  // The context is current in these two, and the batch's kernels are loaded.
  /// Puts the dispatches on the stream one by one.
  virtual void launch(const Batch& batch, const Arguments& arguments);
  /// Runs the dispatches one after another, waits, and gives the seconds of each.
  virtual std::vector<double> time(const Batch& batch, const Arguments& arguments) = 0;

  /// Launches `kernel` with the arguments at the front of `rest`, and takes those off it.
  void launch_next(int32_t kernel, std::span<const uint64_t>& rest);
  /// Waits for the stream whether or not its work fails, so that what that work uses may be destroyed.
  void drain() noexcept;

  Stream stream() const { return stream_; }
  bool has_company() const { return has_company_; }

 private:
  /// That of the present stream.
  StreamIdentity identity();
  std::shared_ptr<EventFence> idle_fence();

  std::shared_ptr<const Context> context_;
  const Api& api_;
  Program& program_;
  Context::Owned<Stream> own_stream_;
  Stream stream_ = nullptr;
  /// Asked for at most once in a run.
  StreamIdentity identity_;
  /// One is idle when nothing else refers to it. Making an event takes longer than recording it.
  std::vector<std::shared_ptr<EventFence>> fences_;
  /// Set while the queue's last work lies on a stream that it has left.
  std::shared_ptr<const EventFence> left_behind_;
  bool has_company_ = false;
  Staging staging_;
  Arguments arguments_;
};

}  // namespace isorun::runtime::streams
