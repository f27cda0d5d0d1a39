#include <cmath>

#include "base/json.h"
#include "tools/harness/comparison/comparison.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr int kComparisonVersion = 1;

Json commit_json(const Commit& commit) {
  return {{"hash", commit.hash}, {"subject", commit.subject}, {"is_dirty", commit.is_dirty}};
}

Json times_json(const std::vector<TimeChange>& changes, bool is_tested = true) {
  Json list = Json::array();
  for (const TimeChange& change : changes) {
    const Judgement& judgement = change.judgement;
    Json& json = list.emplace_back(Json{{"id", change.id},
                                        {"engine", change.engine},
                                        {"metric", change.is_compile_time ? "compile" : "run"},
                                        {"base", change.before},
                                        {"new", change.after},
                                        {"ratio", judgement.ratio},
                                        {"runs", change.runs}});
    if (!is_tested) continue;
    json["paired"] = change.is_paired;
    json["verdict"] = to_string(judgement.verdict);
    json["interval"] = std::isinf(judgement.high) ? Json() : Json{judgement.low, judgement.high};
    json["p_value"] = judgement.p_value;
    if (judgement.runs_needed > 0) json["runs_needed"] = judgement.runs_needed;
  }
  return list;
}

}  // namespace

std::string to_json(const Comparison& comparison) {
  Json counts;
  for (size_t verdict = 0; verdict < kVerdictNames.size(); ++verdict)
    counts[std::string(kVerdictNames[verdict])] = comparison.count(static_cast<Verdict>(verdict));
  Json counters = Json::array();
  for (const CounterChange& one : comparison.counters)
    counters.push_back({{"id", one.id}, {"counter", one.counter}, {"base", one.before}, {"new", one.after}});
  Json uncompared = Json::array();
  for (const Uncompared& one : comparison.uncompared)
    uncompared.push_back(
        {{"id", one.id}, {"engine", one.engine}, {"state", to_string(one.absence)}, {"message", one.message}});
  return json_text({{"format", "isorun-compare"},
                    {"version", kComparisonVersion},
                    {"passed", comparison.passed()},
                    {"base", commit_json(comparison.base)},
                    {"new", commit_json(comparison.commit)},
                    {"paired", comparison.is_paired},
                    {"min_effect", comparison.criteria.min_effect},
                    {"false_alarm_rate", comparison.criteria.false_alarm_rate},
                    {"warnings", comparison.warnings},
                    {"counts", counts},
                    {"times", times_json(comparison.times)},
                    {"counters", counters},
                    {"uncompared", uncompared},
                    {"untested", times_json(comparison.untested_compile_times, false)},
                    {"other_engines", times_json(comparison.controls)}});
}

}  // namespace isorun::tools::harness::bench
