#include "tools/harness/bench/results.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "tools/harness/bench/summary.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/results/json_members.h"
#include "tools/harness/results/stage.h"
#include "tools/protocol/message.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr const char* kFormat = "isorun-bench";
constexpr int kBenchResultsVersion = 1;
constexpr std::array<std::string_view, 3> kOutcomeNames = {"ok", "wrong", "failed"};

}  // namespace

static void to_json(Json& json, Outcome outcome) { json = to_string(outcome); }

static void from_json(const Json& json, Outcome& outcome) {
  const std::optional<Outcome> named = parse_name<Outcome>(kOutcomeNames, json.get<std::string>());
  if (!named) user_error("unknown outcome {}", json.dump());
  outcome = *named;
}

ISORUN_JSON_MEMBERS(ProcessRun, round, calls, mean, median, deviation, min, p99, load_seconds, first_run_seconds,
                    peak_host_bytes, peak_device_bytes, turns)
ISORUN_JSON_MEMBERS(GenerationFigures, tokens, bytes, peak_bandwidth)
ISORUN_JSON_MEMBERS_AND(Measurement, generation, tokens != 0, id, engine, identity, outcome, message, reference, error,
                        compile_seconds, counters, flops, peak_flops, seconds, runs)
ISORUN_JSON_MEMBERS(Machine, host, cpu, cores, system)
ISORUN_JSON_MEMBERS(Commit, hash, subject, time, is_dirty)
ISORUN_JSON_MEMBERS(Results, run, pair, started, machine, commit, shard, shards, is_complete, measurements)

namespace {

bool names_format(const Json& json) { return json.is_object() && json.contains("format") && json["format"] == kFormat; }

void verify(const Results& results) {
  const auto is_time = [](double seconds) { return seconds > 0; };
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Measurement& measurement : results.measurements) {
    if (!seen.emplace(measurement.id, measurement.engine).second)
      user_error("\"{}\" is there twice for {}", measurement.id, measurement.engine);
    for (const ProcessRun& run : measurement.runs) {
      if (!is_time(run.median) || !std::ranges::all_of(run.turns, is_time))
        user_error("\"{}\" has a time that is not above zero", measurement.id);
    }
  }
}

}  // namespace

std::string_view to_string(Outcome outcome) { return kOutcomeNames[static_cast<size_t>(outcome)]; }

double Measurement::median() const { return pooled(runs).median; }

const Measurement* Results::find(std::string_view id, std::string_view engine) const {
  const auto found = std::ranges::find_if(measurements, [&](const Measurement& measurement) {
    return measurement.id == id && measurement.engine == engine;
  });
  return found == measurements.end() ? nullptr : &*found;
}

std::string to_json(const Results& results) {
  Json json = {{"format", kFormat}, {"version", kBenchResultsVersion}};
  to_json(json, results);
  return json_text(json);
}

bool is_bench_results(std::string_view text) { return names_format(parse_json(text, /*is_strict=*/false)); }

Results parse_results(std::string_view text, const std::string& path) {
  try {
    const Json json = parse_json(text);
    if (!names_format(json)) user_error("these are not results of `isorun bench`");
    if (json.at("version") != kBenchResultsVersion)
      user_error("its format has version {}, and this isorun reads {}", json["version"].dump(), kBenchResultsVersion);
    Results results = json;
    verify(results);
    return results;
  } catch (const std::exception& error) {
    user_error("{}: {}", path, json_problem(error));
  }
}

Results read_results(const std::string& path) { return parse_results(read_text(path), path); }

}  // namespace isorun::tools::harness::bench
