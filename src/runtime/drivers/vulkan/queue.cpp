#include "runtime/drivers/vulkan/queue.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/drivers/vulkan/recording.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr size_t kMostRecordings = 256;
constexpr size_t kMostPassing = 8;
/// A flexible recording needs pipelines of its own, which a few changes of buffers do not repay.
constexpr int kFixedBeforeFlexible = 4;

/// Keys name memory by identity and not by pointer, since a new Memory may take the place of a freed one. Those of the
/// two kinds differ in their first word.
using Key = std::vector<uint64_t>;

/// All that goes into a fixed recording.
Key exact_key(const Batch& batch) {
  Key key{0, batch.dispatches.size(), batch.scalars.size()};
  key.reserve(key.size() + batch.scalars.size() + 3 * batch.dispatches.size() + 2 * batch.buffers.size());
  key.insert(key.end(), batch.scalars.begin(), batch.scalars.end());
  for (const Dispatch& dispatch : batch.dispatches) {
    key.push_back(static_cast<uint64_t>(dispatch.kernel));
    key.push_back(static_cast<uint64_t>(dispatch.groups));
    key.push_back(uint64_t{dispatch.first_buffer} << 32 | dispatch.first_scalar);
  }
  for (const Range& range : batch.buffers) {
    key.push_back(identity_of(range));
    key.push_back(range.size);
  }
  return key;
}

/// All that a flexible recording cannot change: the kernels and, if buffers are bound, their blocks.
Key outline_key(const Batch& batch, bool windowed) {
  Key key{1, batch.dispatches.size()};
  for (const Dispatch& dispatch : batch.dispatches) {
    key.push_back(uint64_t{dispatch.first_buffer} << 32 | static_cast<uint32_t>(dispatch.kernel));
  }
  if (!windowed) return key;
  for (const Range& range : batch.buffers) key.push_back(identity_of(range) - extent_of(range).offset);
  return key;
}

/// Keeps the latest recordings, so that a batch seen before costs one submission. A batch gets a fixed recording, the
/// faster kind, when it is among the first with its kernels or comes again unchanged. The others share a flexible one.
class VulkanQueue final : public Queue {
 public:
  VulkanQueue(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator, Pipelines& pipelines)
      : context_(std::move(context)),
        allocator_(std::move(allocator)),
        reserved_(allocator_->allocate(2 * kGranule)),
        pipelines_(pipelines),
        resources_{*context_, *allocator_, pipelines_, extent_of({reserved_.get(), 0, kGranule}),
                   extent_of({reserved_.get(), kGranule, loop_budget() > 0 ? sizeof(uint32_t) : 0})},
        stream_(*context_) {
    clear_alarm();
  }

  void submit(const Batch& batch) override {
    if (!batch.dispatches.empty()) recording_of(batch).submit(stream_);
  }

  int64_t recording_count() const override { return recording_count_; }

  std::vector<double> profile(const Batch& batch) override {
    constexpr std::string_view kDoing = "time kernels";
    const Adapter& adapter = context_->adapter();
    if (adapter.timestamp_bits == 0) device_error("{} has no timestamps, so it cannot be profiled", adapter.info.name);
    const auto count = static_cast<uint32_t>(batch.dispatches.size()) + 1;
    const Owned<VkQueryPool> queries = context_->create(
        context_->vkCreateQueryPool, context_->vkDestroyQueryPool,
        {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count},
        kDoing);
    Recording recording(resources_, batch, queries.get());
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
    template <typename Source>
    Entry(Key key, Key outline, const RecordingResources& resources, Source&& source)
        : key(std::move(key)), outline(std::move(outline)), recording(resources, std::forward<Source>(source)) {}

    /// The outline again, for a flexible recording.
    Key key;
    Key outline;
    Recording recording;
  };

  int64_t loop_budget() const { return context_->adapter().info.target.loop_budget; }

  void clear_alarm() {
    const uint32_t none = 0;
    stream_.upload(std::as_bytes(std::span(&none, 1)).first(resources_.alarm.size), resources_.alarm);
  }

  void check_alarm() {
    uint32_t tag = 0;
    stream_.download(resources_.alarm, std::as_writable_bytes(std::span(&tag, 1)).first(resources_.alarm.size));
    if (tag == 0) return;
    clear_alarm();
    device_error(
        "kernel {} needs more than the {} loop iterations that {} allows a thread: use smaller inputs or another "
        "device",
        pipelines_.code().kernels.at(tag - 1).name, loop_budget(), context_->adapter().info.name);
  }

  Recording& recording_of(const Batch& batch) {
    Key key = exact_key(batch);
    if (Recording* const known = find(key)) return *known;
    Key outline = outline_key(batch, pipelines_.windowed());
    const bool is_varied =
        find(outline) != nullptr || std::ranges::count(recordings_, outline, &Entry::outline) >= kFixedBeforeFlexible;
    const bool recurs = std::ranges::find(passing_, key) != passing_.end();
    if (is_varied && !recurs) {
      if (std::optional<Steps> steps = flexible_steps(resources_, batch)) {
        if (passing_.size() == kMostPassing) passing_.pop_back();
        passing_.push_front(std::move(key));
        return flexible_recording_of(outline, std::move(*steps));
      }
    }
    make_room();
    return recordings_.emplace_front(std::move(key), std::move(outline), resources_, batch).recording;
  }

  Recording& flexible_recording_of(const Key& outline, Steps steps) {
    Recording* const known = find(outline);
    if (known != nullptr && can_run(known->steps(), steps)) {
      known->set_arguments(steps);
      return *known;
    }
    loosen(steps, known != nullptr ? known->steps() : Steps{});
    if (known != nullptr) drop(recordings_.begin());
    make_room();
    return recordings_.emplace_front(outline, outline, resources_, std::move(steps)).recording;
  }

  /// Moves what it finds to the front.
  Recording* find(const Key& key) {
    const auto found = std::ranges::find(recordings_, key, &Entry::key);
    if (found == recordings_.end()) return nullptr;
    recordings_.splice(recordings_.begin(), recordings_, found);
    return &found->recording;
  }

  void make_room() {
    if (recordings_.size() == kMostRecordings) drop(std::prev(recordings_.end()));
    ++recording_count_;
  }

  void drop(std::list<Entry>::iterator entry) {
    stream_.wait_for(entry->recording.last_ticket());
    recordings_.erase(entry);
  }

  std::shared_ptr<const Context> context_;
  std::shared_ptr<Allocator> allocator_;
  /// Holds the placeholder and the alarm.
  std::shared_ptr<Memory> reserved_;
  Pipelines& pipelines_;
  RecordingResources resources_;
  /// The most recently used first.
  std::list<Entry> recordings_;
  /// The latest batches that a flexible recording has run.
  std::deque<Key> passing_;
  int64_t recording_count_ = 0;
  /// Last, so that it has waited for the device before anything else is destroyed.
  Stream stream_;
};

class VulkanProgram final : public Program {
 public:
  VulkanProgram(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator, const module::Code& code,
                const Target& target)
      : context_(std::move(context)), allocator_(std::move(allocator)), pipelines_(*context_, code, target) {}

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<VulkanQueue>(context_, allocator_, pipelines_);
  }

 private:
  std::shared_ptr<const Context> context_;
  std::shared_ptr<Allocator> allocator_;
  Pipelines pipelines_;
};

}  // namespace

std::unique_ptr<Program> load_program(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator,
                                      const module::Code& code, const Target& target) {
  return std::make_unique<VulkanProgram>(std::move(context), std::move(allocator), code, target);
}

}  // namespace isorun::runtime::vulkan
