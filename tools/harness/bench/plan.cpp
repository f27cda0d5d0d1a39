#include "tools/harness/bench/plan.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/error.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr std::string_view kLarge = "large";
constexpr std::array<std::string_view, 4> kGpuKinds = {"cuda", "vulkan", "hip", "metal"};

std::string join_present(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return join(parts, separator);
}

/// A model that has sizes of its own takes only the overrides of those, so that one list can serve models with and
/// without, say, a sequence length.
Sizes overridden(Sizes sizes, const Sizes& overrides) {
  const bool takes_all = sizes.dimensions.empty();
  for (const auto& [name, size] : overrides.dimensions) {
    if (takes_all || sizes.dimensions.contains(name)) sizes.dimensions[name] = size;
  }
  for (const auto& [name, shape] : overrides.shapes) sizes.shapes[name] = shape;
  return sizes;
}

protocol::Generation generation_of(const Model& model) {
  std::map<std::string, int64_t> sizes = model.sizes.dimensions;
  const int64_t batch = sizes.emplace("batch", 1).first->second;
  const bool times_prompt = sizes.contains("prompt");
  if (sizes.size() != 2 || !model.sizes.shapes.empty() || (!times_prompt && !sizes.contains("context"))) {
    user_error("{}: generating takes a context or a prompt, and perhaps a batch, and is given {}", model.name,
               to_string(model.sizes));
  }
  return {batch, sizes.at(times_prompt ? "prompt" : "context"), times_prompt};
}

std::string precision_text(const std::string& precision) { return precision == "model" ? "" : precision; }
std::string threads_text(int threads) { return threads == 0 ? "" : format("threads={}", threads); }

class Planner {
 public:
  explicit Planner(const Suite& suite) : suite_(suite) {}

  Plan plan() {
    for (const Matrix& matrix : suite_.matrices) {
      for (const std::string& precision : matrix.precisions) {
        for (const int threads : matrix.threads) add_table(matrix, precision, threads);
      }
    }
    std::map<std::string, size_t> places;
    for (const Workload& workload : plan_.workloads) places.emplace(workload.model.name, places.size());
    std::ranges::sort(plan_.workloads, {},
                      [&](const Workload& workload) { return std::tie(places[workload.model.name], workload.id()); });
    return std::move(plan_);
  }

 private:
  Device device_named(const std::string& name) const {
    Device device = suite_.devices.contains(name) ? suite_.devices.at(name) : Device{name, name};
    if (std::ranges::count(kGpuKinds, device.device.substr(0, device.device.find(':'))) > 0)
      device.tags.emplace_back("gpu");
    return device;
  }

  void add_entry(Workload& workload, std::string_view engine, const std::string& device, bool symbolic) const {
    const std::string id =
        join_present({workload.model.name, device, precision_text(workload.precision), threads_text(workload.threads),
                      to_string(workload.model.sizes), symbolic ? "symbolic" : "", workload.tunes ? "tuned" : "",
                      workload.compile_only ? "compile" : ""},
                     "/");
    workload.entries.push_back({id, std::string(engine), device_named(device), symbolic});
  }

  void add_entries(Workload& workload, const Matrix& matrix) const {
    for (const std::string& device : matrix.devices) {
      for (const bool symbolic : matrix.symbolic) add_entry(workload, kOwnEngine, device, symbolic);
    }
    for (const std::string& peer : matrix.peers) {
      const size_t slash = peer.find('/');
      add_entry(workload, peer.substr(0, slash), slash == std::string::npos ? "cpu" : peer.substr(slash + 1), false);
    }
  }

  void add_table(const Matrix& matrix, const std::string& precision, int threads) {
    Table table = {join_present({matrix.name, precision_text(precision), threads_text(threads)}, ", "),
                   matrix.compile_only};
    for (const std::string& name : matrix.models) {
      for (const Sizes& sizes : matrix.sizes) {
        Workload workload = {suite_.models.at(name), precision, threads, matrix.compile_only, matrix.effort};
        workload.model.sizes = overridden(workload.model.sizes, sizes);
        workload.tunes = matrix.tunes;
        if (matrix.generates) workload.generation = generation_of(workload.model);
        add_entries(workload, matrix);
        const std::string label =
            join_present({name, matrix.sizes.size() > 1 ? to_string(workload.model.sizes) : ""}, " ");
        if (std::ranges::count(table.rows, label, &Table::Row::label) > 0) continue;
        table.rows.push_back({label, workload.entries});
        add_workload(std::move(workload));
      }
    }
    plan_.tables.push_back(std::move(table));
  }

  /// A workload that has an entry in common with an earlier one joins that.
  void add_workload(Workload workload) {
    const std::vector<Entry> entries = std::exchange(workload.entries, {});
    size_t place = plan_.workloads.size();
    for (const Entry& entry : entries) {
      if (const auto known = homes_.find({entry.id, entry.engine}); known != homes_.end())
        place = std::min(place, known->second);
    }
    if (place == plan_.workloads.size()) plan_.workloads.push_back(std::move(workload));
    for (const Entry& entry : entries) {
      if (homes_.emplace(std::pair(entry.id, entry.engine), place).second)
        plan_.workloads[place].entries.push_back(entry);
    }
  }

  const Suite& suite_;
  Plan plan_;
  /// The workload of each id and engine.
  std::map<std::pair<std::string, std::string>, size_t> homes_;
};

}  // namespace

std::string to_string(const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : sizes.dimensions) parts.push_back(format("{}={}", name, size));
  for (const auto& [name, shape] : sizes.shapes) parts.push_back(format("{}={}", name, join(shape, "x")));
  return join(parts, "/");
}

std::string Entry::label() const {
  if (is_own()) return device.name + (symbolic ? " symbolic" : "");
  return device.name == "cpu" ? engine : format("{}/{}", engine, device.name);
}

std::vector<Matrix> select_matrices(const std::vector<Matrix>& matrices, const std::vector<std::string>& presets) {
  std::set<std::string> known;
  std::vector<Matrix> selected;
  for (const Matrix& matrix : matrices) {
    known.insert(matrix.presets.begin(), matrix.presets.end());
    const auto has = [&](std::string_view preset) { return std::ranges::count(matrix.presets, preset) > 0; };
    if (presets.empty() ? !has(kLarge) : std::ranges::any_of(presets, has)) selected.push_back(matrix);
  }
  for (const std::string& preset : presets) {
    if (!known.contains(preset))
      user_error("there is no preset \"{}\"; the suite has {}", preset, known.empty() ? "none" : join(known, ", "));
  }
  if (selected.empty()) user_error("all benchmarks are large; choose some with --preset {}", join(known, "|"));
  return selected;
}

std::vector<std::string> presets_in(std::string_view text) {
  constexpr std::string_view kKey = "benchmarks:";
  std::vector<std::string> presets;
  for (const std::string_view line : split_at(text, "\r\n")) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    if (!std::ranges::equal(line.substr(0, kKey.size()), kKey, {}, lower)) continue;
    for (const std::string_view preset : split_at(line.substr(kKey.size()), ", \t")) {
      if (!preset.empty()) presets.emplace_back(preset);
    }
  }
  return presets;
}

Plan make_plan(const Suite& suite) { return Planner(suite).plan(); }

}  // namespace isorun::tools::harness::bench
