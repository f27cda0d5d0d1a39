#include "runtime/drivers/trial_timer.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "format/target/compatibility.h"
#include "runtime/drivers/registry.h"

namespace isorun::runtime {
namespace {

using module::Trial;

std::shared_ptr<Device> open_device_for(const Target& target, const DeviceOptions& options) {
  const std::vector<DeviceInfo> devices = survey(target.kind).devices;
  auto found = std::ranges::find(devices, target, &DeviceInfo::target);
  if (found == devices.end()) {
    found = std::ranges::find_if(devices,
                                 [&](const DeviceInfo& info) { return why_not_runnable(target, info.target).empty(); });
  }
  if (found == devices.end()) {
    device_error("tuning times code on a device, and none here runs {}; compile on a machine that has one, or untuned",
                 to_string(target));
  }
  return open_device({target.kind, static_cast<int>(found - devices.begin())}, options);
}

class RunTimer {
 public:
  RunTimer(Device& device, const Trial& trial)
      : device_(device), program_(device.load(trial.code, trial.target)), queue_(program_->create_queue()) {}

  /// Short runs are repeated within a batch, so that the wait for the device counts for little.
  double seconds(const Trial::Run& run) {
    constexpr double kLongEnough = 3e-4;
    constexpr int kMostRepeats = 24;
    constexpr int kRounds = 3;
    make_room(run);
    const double once = least_time(batch_of(run, 1), 1);
    const int repeats = static_cast<int>(std::clamp<double>(kLongEnough / once, 1, kMostRepeats));
    return std::min(once, least_time(batch_of(run, repeats), kRounds) / repeats);
  }

 private:
  void make_room(const Trial::Run& run) {
    memories_.resize(std::max(memories_.size(), run.buffer_bytes.size()));
    for (size_t i = 0; i < run.buffer_bytes.size(); ++i) {
      constexpr size_t kStep = 1 << 20;
      const size_t bytes = (run.buffer_bytes[i] / kStep + 1) * kStep;
      if (memories_[i] && memories_[i]->size() >= bytes) continue;
      memories_[i] = nullptr;
      memories_[i] = device_.allocate(bytes);
      const std::vector<std::byte> zeros(kStep);
      for (size_t offset = 0; offset < bytes; offset += kStep)
        queue_->upload(zeros, {memories_[i].get(), offset, kStep});
    }
  }

  Batch batch_of(const Trial::Run& run, int repeats) const {
    Batch batch;
    for (int repeat = 0; repeat < repeats; ++repeat) {
      for (const Trial::Launch& launch : run.launches) {
        batch.dispatches.push_back({launch.kernel, static_cast<uint32_t>(batch.buffers.size()),
                                    static_cast<uint32_t>(batch.scalars.size()), launch.groups});
        for (const int buffer : launch.buffers)
          batch.buffers.push_back({memories_[buffer].get(), 0, run.buffer_bytes[buffer]});
        batch.scalars.insert(batch.scalars.end(), launch.scalars.begin(), launch.scalars.end());
      }
    }
    return batch;
  }

  /// The first submission records the batch, and is not timed.
  double least_time(const Batch& batch, int rounds) {
    double least = std::numeric_limits<double>::infinity();
    for (int round = 0; round <= rounds; ++round) {
      const Stopwatch stopwatch;
      queue_->submit(batch);
      queue_->wait();
      if (round > 0) least = std::min(least, stopwatch.seconds());
    }
    return least;
  }

  Device& device_;
  std::vector<std::shared_ptr<Memory>> memories_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace

module::TrialTimer trial_timer(std::shared_ptr<Device> device, const DeviceOptions& options) {
  const bool is_given = device != nullptr;
  return [device = std::move(device), is_given, options](const Trial& trial) mutable {
    // Opening a GPU is slow, so one serves for all the trials that it can run.
    const auto suits = [&](const Target& target) {
      return target.kind == trial.target.kind && why_not_runnable(trial.target, target).empty();
    };
    if (!is_given && !(device && suits(device->info().target))) device = open_device_for(trial.target, options);
    RunTimer timer(*device, trial);
    std::vector<double> seconds;
    for (const Trial::Run& run : trial.runs) seconds.push_back(timer.seconds(run));
    return seconds;
  };
}

}  // namespace isorun::runtime
