#include "tools/harness/bench/shards.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "tools/harness/cases/selection.h"

namespace isorun::tools::harness::bench {
namespace {

const Device& device_of(const Workload& workload) { return workload.entries.front().device; }

int count_for(const Device& device, const std::map<std::string, int>& counts) {
  std::vector<std::string> keys = {device.name};
  keys.insert(keys.end(), device.tags.begin(), device.tags.end());
  keys.emplace_back("default");
  const auto key = std::ranges::find_if(keys, [&](const std::string& name) { return counts.contains(name); });
  return key == keys.end() ? 1 : counts.at(*key);
}

}  // namespace

std::optional<double> recorded_seconds(const Workload& workload, const Results& earlier) {
  std::optional<double> total;
  for (const Entry& entry : workload.entries) {
    if (const Measurement* found = earlier.find(entry.id, entry.engine)) total = total.value_or(0) + found->seconds;
  }
  return total;
}

std::vector<Workload> workloads_of(const Shard& shard, std::vector<Workload> workloads, const Results& earlier) {
  if (!shard.device.empty()) {
    std::erase_if(workloads, [&](const Workload& workload) { return device_of(workload).name != shard.device; });
    if (workloads.empty()) user_error("--shard: no selected benchmark has \"{}\" as its first device", shard.device);
  }
  std::vector<std::string> ids;
  std::map<std::string, double> seconds;
  for (const Workload& workload : workloads) {
    ids.push_back(workload.id());
    if (const std::optional<double> recorded = recorded_seconds(workload, earlier)) seconds[workload.id()] = *recorded;
  }
  const std::vector<int> shards = assign_shards(ids, seconds, shard.count);
  std::vector<Workload> share;
  for (size_t i = 0; i < workloads.size(); ++i) {
    if (shards[i] + 1 == shard.index) share.push_back(std::move(workloads[i]));
  }
  return share;
}

std::string job_matrix(const std::vector<Workload>& workloads, const std::map<std::string, int>& counts) {
  std::map<std::string, std::vector<const Device*>> uses;
  for (const Workload& workload : workloads) uses[device_of(workload).name].push_back(&device_of(workload));
  Json jobs = Json::array();
  for (const auto& [name, devices] : uses) {
    const Device& device = *devices.front();
    const int count = std::min(count_for(device, counts), static_cast<int>(devices.size()));
    for (int index = 1; index <= count; ++index) {
      jobs.push_back({{"shard", format("{}={}/{}", name, index, count)},
                      {"device", name},
                      {"architecture", device.architecture},
                      {"tags", device.tags}});
    }
  }
  return Json{{"include", jobs}}.dump() + "\n";
}

}  // namespace isorun::tools::harness::bench
