#include <algorithm>

#include "base/format.h"
#include "base/units.h"
#include "tools/harness/comparison/wording.h"
#include "tools/harness/history/merge.h"
#include "tools/harness/statistics/rank_test.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr size_t kTopFailures = 5;
constexpr size_t kMostListedTimes = 30;

/// In the order in which they first appear.
std::vector<std::string> distinct(const Results& results, std::string Measurement::* member) {
  std::vector<std::string> names;
  for (const Measurement& one : results.measurements) {
    if (std::ranges::count(names, one.*member) == 0) names.push_back(one.*member);
  }
  return names;
}

std::string time_cell(const Measurement* one, const Measurement* own) {
  if (one == nullptr) return "";
  if (one->outcome != Outcome::Ok) return std::string(to_string(one->outcome));
  if (one->runs.empty()) return "";
  const bool has_ratio = own != nullptr && own != one && !own->runs.empty();
  return seconds_text(one->median()) + (has_ratio ? format(" ({:.2f}x)", one->median() / own->median()) : "");
}

Section time_section(const Results& results) {
  const std::vector<std::string> engines = distinct(results, &Measurement::engine);
  Section section = {"Median times", "l" + std::string(engines.size(), 'r'), {"benchmark"}, {}, kMostListedTimes};
  section.headings.insert(section.headings.end(), engines.begin(), engines.end());
  for (const std::string& id : distinct(results, &Measurement::id)) {
    Row row;
    for (const std::string& engine : engines)
      row.push_back(time_cell(results.find(id, engine), results.find(id, kOwnEngine)));
    if (std::ranges::all_of(row, &std::string::empty)) continue;
    row.insert(row.begin(), id);
    section.rows.push_back(std::move(row));
  }
  return section;
}

Section compile_section(const Results& results) {
  constexpr std::array<const char*, 5> kCounters = {"module_bytes", "code_bytes", "weight_bytes", "arena_bytes",
                                                    "dispatches"};
  Section section = {
      "Compile metrics", "lrrrrrr", {"benchmark", "time", "module", "code", "weights", "arena", "dispatches"}};
  for (const Measurement& one : results.measurements) {
    if (one.engine != kOwnEngine || (one.counters.empty() && one.compile_seconds.empty())) continue;
    Row& row = section.rows.emplace_back(
        Row{one.id, one.compile_seconds.empty() ? "" : seconds_text(median_of(one.compile_seconds))});
    for (const char* counter : kCounters)
      row.push_back(one.counters.contains(counter) ? counter_text(counter, one.counters.at(counter)) : "");
  }
  return section;
}

}  // namespace

Document to_document(const Merged& merged) {
  const Results& results = merged.results;
  Section failures = {"Failed", "lll", {"benchmark", "engine", "reason"}, {}, kTopFailures};
  for (const Measurement& one : results.measurements) {
    if (one.outcome != Outcome::Ok) failures.rows.push_back({one.id, one.engine, failure_text(one)});
  }
  const bool has_peers = distinct(results, &Measurement::engine).size() > 1;
  return {format("isorun bench: {}{}", counted(distinct(results, &Measurement::id).size(), "benchmark"),
                 passed(results) ? "" : ", FAILED"),
          {format("Measured at {}, on {}.", commit_text(results.commit), machine_text(results.machine))},
          merged.problems,
          {failures, time_section(results), compile_section(results)},
          has_peers ? "In brackets is each time over isorun's: above 1, isorun is faster." : ""};
}

}  // namespace isorun::tools::harness::bench
