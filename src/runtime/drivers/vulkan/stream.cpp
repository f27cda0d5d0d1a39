#include "runtime/drivers/vulkan/stream.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

namespace isorun::runtime::vulkan {
namespace {

constexpr uint64_t kLeastStaging = 1 << 20;
constexpr uint64_t kGreatestStaging = 32 << 20;
constexpr size_t kMostRunning = 32;
constexpr size_t kMostUnordered = 64;
/// Waking from a sleep in the driver takes tens of microseconds, which matters only to work shorter than this.
constexpr std::chrono::milliseconds kSpinTime{10};

}  // namespace

Stream::~Stream() {
  for (const Submission& submission : running_) {
    const VkFence fence = submission.fence.get();
    context_.vkWaitForFences(context_.device(), 1, &fence, VK_TRUE, UINT64_MAX);
  }
}

void Stream::upload(std::span<const std::byte> source, const Extent& destination) {
  for (size_t done = 0; done < source.size();) {
    const Extent staged = stage(source.size() - done);
    std::memcpy(staged.block->mapped() + staged.offset, source.data() + done, staged.size);
    copy(staged, {destination.block, destination.offset + done, staged.size});
    done += staged.size;
  }
}

void Stream::download(const Extent& source, std::span<std::byte> destination) {
  for (size_t done = 0; done < destination.size();) {
    const Extent staged = stage(destination.size() - done);
    copy({source.block, source.offset + done, staged.size}, staged);
    open_copies().host_barrier();
    wait();
    std::memcpy(destination.data() + done, staged.block->mapped() + staged.offset, staged.size);
    done += staged.size;
  }
}

void Stream::copy(const Extent& source, const Extent& destination) {
  if (source.size == 0) return;
  Commands& commands = open_copies();
  const auto conflicts = [&](const std::pair<Extent, Extent>& earlier) {
    return earlier.first.overlaps(destination) || earlier.second.overlaps(source) ||
           earlier.second.overlaps(destination);
  };
  if (unordered_.size() == kMostUnordered || std::ranges::any_of(unordered_, conflicts)) {
    commands.full_barrier();
    unordered_.clear();
  }
  commands.copy(source, destination);
  unordered_.emplace_back(source, destination);
}

Stream::Ticket Stream::submit(const Commands* recorded) {
  if (running_.size() == kMostRunning) wait_for(running_.front().ticket);
  const bool has_copies = open_.has_value();
  Submission submission = has_copies ? std::move(*open_) : take_submission();
  open_.reset();

  std::vector<VkCommandBuffer> buffers;
  if (has_copies) {
    submission.copies.end();
    buffers.push_back(submission.copies.get());
  }
  if (recorded != nullptr) buffers.push_back(recorded->get());
  context_.submit(buffers, submission.fence.get());
  submission.ticket = ++last_ticket_;
  running_.push_back(std::move(submission));
  return last_ticket_;
}

void Stream::wait_for(Ticket ticket) {
  while (!running_.empty() && running_.front().ticket <= ticket) {
    await(running_.front().fence.get());
    spare_.push_back(std::move(running_.front()));
    running_.pop_front();
  }
}

void Stream::wait() {
  if (open_) submit(nullptr);
  wait_for(last_ticket_);
  staged_ = 0;
  context_.instance().check_validation();
}

Commands& Stream::open_copies() {
  if (!open_) {
    open_ = take_submission();
    open_->copies.begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    open_->copies.full_barrier();
    unordered_.clear();
  }
  return open_->copies;
}

Stream::Submission Stream::take_submission() {
  if (spare_.empty()) {
    return {Commands(context_), context_.create(context_.vkCreateFence, context_.vkDestroyFence,
                                                {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "make a fence")};
  }
  Submission submission = std::move(spare_.back());
  spare_.pop_back();
  const VkFence fence = submission.fence.get();
  check(context_.vkResetFences(context_.device(), 1, &fence), "reset a fence");
  return submission;
}

Extent Stream::stage(size_t bytes) {
  const uint64_t size = std::min<uint64_t>(bytes, kGreatestStaging);
  if (!staging_ || staged_ + size > staging_->size()) {
    const uint64_t wanted = std::clamp(std::bit_ceil(staged_ + size), kLeastStaging, kGreatestStaging);
    wait();
    if (!staging_ || wanted > staging_->size()) staging_.emplace(context_, wanted, Block::Place::Host);
  }
  const Extent extent{&*staging_, staged_, size};
  staged_ += round_up(size, kGranule);
  return extent;
}

void Stream::await(VkFence fence) const {
  VkResult result = VK_NOT_READY;
  if (!context_.adapter().info.software) {
    const auto end = std::chrono::steady_clock::now() + kSpinTime;
    while (result == VK_NOT_READY && std::chrono::steady_clock::now() < end) {
      result = context_.vkGetFenceStatus(context_.device(), fence);
    }
  }
  while (result == VK_NOT_READY || result == VK_TIMEOUT) {
    result = context_.vkWaitForFences(context_.device(), 1, &fence, VK_TRUE, UINT64_MAX);
  }
  check(result, "finish its work");
}

}  // namespace isorun::runtime::vulkan
