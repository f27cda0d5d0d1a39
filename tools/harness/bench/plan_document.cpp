#include <map>

#include "base/format.h"
#include "base/units.h"
#include "tools/harness/bench/documents.h"
#include "tools/harness/bench/runner.h"
#include "tools/harness/bench/shards.h"
#include "tools/harness/bench/sources.h"
#include "tools/harness/onnx/skeleton.h"

namespace isorun::tools::harness::bench {
namespace {

/// For guesses: how long compiling or loading takes, whatever the size and for each byte.
constexpr double kSecondsToStart = 0.1;
constexpr double kSecondsPerByte = 3e-9;
constexpr double kSecondsForPeer = 2;

/// 0 for a model that is not here.
uint64_t size_of(const Model& model) {
  return is_remote(model.source) ? 0 : onnx::filled_size(map_file(model_file(model.source)));
}

double guess_seconds(const Workload& workload, uint64_t size, bool is_paired) {
  const Effort effort = full_effort(workload.effort, is_paired);
  const double loading = kSecondsToStart + kSecondsPerByte * static_cast<double>(size);
  const double round = workload.compile_only ? loading : loading + effort.seconds.value();
  double total = 0;
  for (const Entry& entry : workload.entries)
    total += effort.rounds.value() * round + (entry.is_own() ? loading : kSecondsForPeer);
  return total;
}

}  // namespace

Document plan_document(const std::vector<Workload>& workloads, const Results& earlier, bool is_paired) {
  Section section = {"Plan", "llrr", {"benchmark", "engines", "model", "time"}};
  std::map<std::string, uint64_t> sizes;
  uint64_t total_size = 0;
  double total_seconds = 0;
  for (const Workload& workload : workloads) {
    const Model& model = workload.model;
    if (!sizes.contains(model.name)) total_size += sizes[model.name] = size_of(model);
    const uint64_t size = sizes[model.name];
    const std::optional<double> recorded = recorded_seconds(workload, earlier);
    const double seconds = (is_paired ? 2 : 1) * (recorded ? *recorded : guess_seconds(workload, size, is_paired));
    total_seconds += seconds;
    section.rows.push_back(
        {workload.id(), join(workload.entries, ", ", [](const Entry& entry) { return entry.label(); }),
         size > 0 ? bytes_text(size) : "download", format("{}{:.1f} s", recorded ? "" : "~", seconds)});
  }
  return {.title = format("{}, {} of models, about {:.0f} s", counted(workloads.size(), "benchmark"),
                          bytes_text(total_size), total_seconds),
          .sections = {section},
          .footnote = "A time with ~ is a guess from the model's size; --durations gives those of an earlier run."};
}

}  // namespace isorun::tools::harness::bench
