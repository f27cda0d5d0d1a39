#include "drivers/vulkan/queue.h"

#include <algorithm>

#include "base/error.h"
#include "drivers/vulkan/recording.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr size_t kMostRecordings = 256;

/// Keeps the latest recordings by all that went into them, so that a batch seen before costs one submission.
class VulkanQueue final : public Queue {
 public:
  VulkanQueue(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator, const module::Code& code,
              const Target& target)
      : context_(std::move(context)),
        allocator_(std::move(allocator)),
        reserved_(allocator_->allocate(2 * kGranule)),
        pipelines_(*context_, code, target),
        tools_{*context_, *allocator_, pipelines_, extent_of({reserved_.get(), 0, kGranule}),
               extent_of({reserved_.get(), kGranule, loop_budget() > 0 ? sizeof(uint32_t) : 0})},
        stream_(*context_) {
    clear_alarm();
  }

  void submit(const Batch& batch) override {
    if (!batch.dispatches.empty()) recording_of(batch).submit(stream_);
  }

  std::vector<double> profile(const Batch& batch) override {
    constexpr std::string_view kDoing = "time kernels";
    const Adapter& adapter = context_->adapter();
    if (adapter.timestamp_bits == 0) device_error("{} has no timestamps, so it cannot be profiled", adapter.info.name);
    const auto count = static_cast<uint32_t>(batch.dispatches.size()) + 1;
    const Owned<VkQueryPool> queries = context_->create(
        context_->vkCreateQueryPool, context_->vkDestroyQueryPool,
        {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count},
        kDoing);
    Recording recording(tools_, batch, queries.get());
    recording.submit(stream_);
    wait();

    std::vector<uint64_t> ticks(count);
    check(context_->vkGetQueryPoolResults(context_->device(), queries.get(), 0, count, count * sizeof(uint64_t),
                                          ticks.data(), sizeof(uint64_t),
                                          VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          kDoing);
    std::vector<double> seconds;
    for (uint32_t i = 1; i < count; ++i) {
      const uint64_t elapsed = (ticks[i] - ticks[i - 1]) & (UINT64_MAX >> (64 - adapter.timestamp_bits));
      seconds.push_back(static_cast<double>(elapsed) * adapter.properties.limits.timestampPeriod * 1e-9);
    }
    return seconds;
  }

  void upload(std::span<const std::byte> source, const Range& destination) override {
    stream_.upload(source, extent_of(destination));
  }

  void download(const Range& source, std::span<std::byte> destination) override {
    stream_.download(extent_of(source), destination);
    check_alarm();
  }

  void copy(const Range& source, const Range& destination) override {
    stream_.copy(extent_of(source), extent_of(destination));
  }

  void wait() override {
    stream_.wait();
    check_alarm();
  }

 private:
  struct Entry {
    Entry(std::vector<uint64_t> key, const Recording::Tools& tools, const Batch& batch)
        : key(std::move(key)), recording(tools, batch) {}

    std::vector<uint64_t> key;
    Recording recording;
  };

  int64_t loop_budget() const { return context_->adapter().info.target.loop_budget; }

  void clear_alarm() {
    const uint32_t none = 0;
    stream_.upload(std::as_bytes(std::span(&none, 1)).first(tools_.alarm.size), tools_.alarm);
  }

  void check_alarm() {
    uint32_t tag = 0;
    stream_.download(tools_.alarm, std::as_writable_bytes(std::span(&tag, 1)).first(tools_.alarm.size));
    if (tag == 0) return;
    clear_alarm();
    device_error(
        "kernel {} needs more than the {} loop iterations that {} allows a thread: use smaller inputs or another "
        "device",
        pipelines_.code().kernels.at(tag - 1).name, loop_budget(), context_->adapter().info.name);
  }

  /// Names memory by identity and not by pointer, since a new Memory may take the place of a freed one.
  void make_key(const Batch& batch) {
    key_.assign({batch.dispatches.size(), batch.scalars.size()});
    key_.insert(key_.end(), batch.scalars.begin(), batch.scalars.end());
    for (const Dispatch& dispatch : batch.dispatches) {
      key_.push_back(static_cast<uint64_t>(dispatch.kernel));
      key_.push_back(static_cast<uint64_t>(dispatch.groups));
      key_.push_back(uint64_t{dispatch.first_buffer} << 32 | dispatch.first_scalar);
    }
    for (const Range& range : batch.buffers) {
      key_.push_back(identity_of(range));
      key_.push_back(range.size);
    }
  }

  Recording& recording_of(const Batch& batch) {
    make_key(batch);
    if (const auto found = std::ranges::find(recordings_, key_, &Entry::key); found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
      return found->recording;
    }
    if (recordings_.size() == kMostRecordings) {
      stream_.wait_for(recordings_.back().recording.last_ticket());
      recordings_.pop_back();
    }
    return recordings_.emplace_front(key_, tools_, batch).recording;
  }

  std::shared_ptr<const Context> context_;
  std::shared_ptr<Allocator> allocator_;
  /// Holds the placeholder and the alarm.
  std::shared_ptr<Memory> reserved_;
  Pipelines pipelines_;
  Recording::Tools tools_;
  /// The most recently used first.
  std::list<Entry> recordings_;
  std::vector<uint64_t> key_;
  /// Last, so that it has waited for the device before anything else is destroyed.
  Stream stream_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator,
                                  const module::Code& code, const Target& target) {
  return std::make_unique<VulkanQueue>(std::move(context), std::move(allocator), code, target);
}

}  // namespace isorun::runtime::vulkan
