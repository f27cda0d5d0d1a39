#pragma once

#include <deque>
#include <optional>

#include "runtime/drivers/vulkan/commands.h"

namespace isorun::runtime::vulkan {

/// One thread's copies and recorded commands, in order. Copies are held back to go in the next submission.
class Stream {
 public:
  /// Numbers submissions from 1.
  using Ticket = uint64_t;

  explicit Stream(const Context& context) : context_(context) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits for all the work that was submitted.
  ~Stream();

  void upload(std::span<const std::byte> source, const Extent& destination);
  void download(const Extent& source, std::span<std::byte> destination);
  void copy(const Extent& source, const Extent& destination);

  /// `recorded` must start with a full barrier.
  Ticket submit(const Commands* recorded);
  void wait_for(Ticket ticket);
  void wait();

 private:
  struct Submission {
    Commands copies;
    Owned<VkFence> fence;
    Ticket ticket = 0;
  };

  /// The next submission, with its copies being recorded.
  Commands& open_copies();
  Submission take_submission();
  /// Staging memory for as much of `bytes` as it can hold.
  Extent stage(size_t bytes);
  void await(VkFence fence) const;

  const Context& context_;
  std::optional<Submission> open_;
  std::deque<Submission> running_;
  std::vector<Submission> spare_;
  Ticket last_ticket_ = 0;

  /// The sources and destinations of the copies since the last barrier.
  std::vector<std::pair<Extent, Extent>> unordered_;
  std::optional<Block> staging_;
  uint64_t staged_ = 0;
};

}  // namespace isorun::runtime::vulkan
