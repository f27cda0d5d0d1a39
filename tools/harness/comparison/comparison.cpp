#include "tools/harness/comparison/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "tools/harness/comparison/wording.h"
#include "tools/harness/statistics/rank_test.h"

namespace isorun::tools::harness::bench {
namespace {

/// With fewer, a compile time could hardly ever be significant, and would only make the other tests stricter.
constexpr size_t kLeastCompilations = 6;

std::vector<double> medians(const Measurement& measurement) {
  std::vector<double> result;
  for (const ProcessRun& run : measurement.runs) result.push_back(run.median);
  return result;
}

/// Two processes took turns, so each turn's ratio is free of whatever load lasted longer than it. The pair of processes
/// is still one observation: their turns share a placement in memory, and on cores.
double ratio_in_round(const ProcessRun& before, const ProcessRun& after) {
  std::vector<double> logarithms;
  for (size_t turn = 0; turn < std::min(before.turns.size(), after.turns.size()); ++turn)
    logarithms.push_back(std::log(after.turns[turn] / before.turns[turn]));
  return logarithms.empty() ? after.median / before.median : std::exp(median_of(logarithms));
}

TimesToCompare run_times(const Measurement& before, const Measurement& after, bool is_paired) {
  TimesToCompare pairs = {.is_paired = true};
  for (const ProcessRun& first : before.runs) {
    const auto second = std::ranges::find(after.runs, first.round, &ProcessRun::round);
    if (!is_paired || second == after.runs.end()) continue;
    pairs.before.push_back(first.median);
    pairs.after.push_back(first.median * ratio_in_round(first, *second));
  }
  return pairs.before.empty() ? TimesToCompare{medians(before), medians(after)} : pairs;
}

/// Times that share one rate of false alarms.
class Family {
 public:
  void add(TimeChange change, TimesToCompare times) {
    change.runs = std::min(times.before.size(), times.after.size());
    change.is_paired = times.is_paired;
    changes_.push_back(std::move(change));
    times_.push_back(std::move(times));
  }

  std::vector<TimeChange> judged(const Criteria& criteria) const {
    std::vector<TimeChange> result = changes_;
    for (size_t i = 0; const Judgement& judgement : judge(times_, criteria)) result[i++].judgement = judgement;
    std::ranges::sort(result, {}, [](const TimeChange& one) {
      return std::tuple(-std::abs(std::log(one.judgement.ratio)), one.id, one.engine, one.is_compile_time);
    });
    return result;
  }

 private:
  std::vector<TimeChange> changes_;
  std::vector<TimesToCompare> times_;
};

class Comparer {
 public:
  Comparer(const Results& base, const Results& changed, const Criteria& criteria)
      : result_{.base = base.commit,
                .commit = changed.commit,
                .machine = changed.machine,
                .criteria = criteria,
                .is_paired = !base.pair.empty() && base.pair == changed.pair && base.run != changed.run,
                .is_complete = base.is_complete && changed.is_complete} {
    if (!base.is_complete) result_.warnings.emplace_back("The base results are incomplete.");
    if (!changed.is_complete) result_.warnings.emplace_back("The new results are incomplete.");
    if (!base.run.empty() && base.run == changed.run) result_.warnings.emplace_back("Both sides are the same run.");
    if (base.machine != changed.machine) {
      result_.warnings.push_back(
          format("The machines differ, which may explain any change: the base ran on {}.", machine_text(base.machine)));
    }
  }

  /// Either may be null.
  void add(const Measurement* before, const Measurement* after) {
    const auto is_ok = [](const Measurement* one) { return one != nullptr && one->outcome == Outcome::Ok; };
    // A paired run has other engines in one half only.
    if (result_.is_paired && (before == nullptr ? after : before)->engine != kOwnEngine) return;
    if (after == nullptr) return leave_out(*before, Absence::Missing);
    if (!is_ok(after))
      return leave_out(*after, before == nullptr || is_ok(before) ? Absence::Broken : Absence::StillFailing);
    if (!is_ok(before)) return leave_out(*after, before == nullptr ? Absence::Added : Absence::Fixed);
    add_run_times(*before, *after);
    if (after->engine != kOwnEngine) return;
    add_compile_times(*before, *after);
    add_counters(*before, *after);
  }

  Comparison finish() {
    result_.times = own_.judged(result_.criteria);
    result_.controls = controls_.judged(result_.criteria);
    result_.untested_compile_times = untested_.judged(result_.criteria);
    std::ranges::sort(result_.counters, {}, [](const CounterChange& one) {
      const auto size = [](int64_t value) { return std::log1p(std::abs(static_cast<double>(value))); };
      return std::tuple(-std::abs(size(one.after) - size(one.before)), one.id, one.counter);
    });
    std::ranges::sort(result_.uncompared, {},
                      [](const Uncompared& one) { return std::tie(one.absence, one.id, one.engine); });
    if (!devices_.empty())
      result_.warnings.push_back(format("Devices or engines differ: {}.", cell_text(join(devices_, "; "))));
    const auto moved = std::ranges::count_if(
        result_.controls, [](const TimeChange& one) { return one.judgement.verdict <= Verdict::Improvement; });
    if (moved > 0) {
      result_.warnings.push_back(
          format("{} of other engines changed too, so the machine may be the cause.", counted(moved, "time")));
    }
    if (!result_.is_paired && result_.count(Verdict::Regression) + result_.count(Verdict::Improvement) > 0) {
      result_.warnings.emplace_back(
          "The two sides were not run in alternation, so a change in the machine's load looks like a change in the "
          "code. A paired run of `isorun bench` tells them apart.");
    }
    return std::move(result_);
  }

 private:
  void leave_out(const Measurement& measurement, Absence absence) {
    result_.uncompared.push_back({measurement.id, measurement.engine, absence, failure_text(measurement)});
  }

  void add_run_times(const Measurement& before, const Measurement& after) {
    if (before.runs.empty() != after.runs.empty())
      leave_out(after, after.runs.empty() ? Absence::Missing : Absence::Added);
    if (before.runs.empty() || after.runs.empty()) return;
    const bool is_own = after.engine == kOwnEngine;
    (is_own ? own_ : controls_)
        .add({after.id, after.engine, false, before.median(), after.median()},
             run_times(before, after, result_.is_paired));
    const auto note = [&](const std::string& old_text, const std::string& new_text) {
      if (old_text != new_text) devices_.insert(format("\"{}\" became \"{}\"", old_text, new_text));
    };
    note(before.identity.name, after.identity.name);
    note(before.identity.driver, after.identity.driver);
    if (!is_own) note(after.engine + " " + before.identity.version, after.engine + " " + after.identity.version);
  }

  void add_compile_times(const Measurement& before, const Measurement& after) {
    TimesToCompare times = {before.compile_seconds, after.compile_seconds};
    for (auto* side : {&times.before, &times.after}) std::erase_if(*side, [](double seconds) { return seconds <= 0; });
    const size_t fewest = std::min(times.before.size(), times.after.size());
    if (fewest == 0) return;
    (fewest >= kLeastCompilations ? own_ : untested_)
        .add({after.id, after.engine, true, median_of(times.before), median_of(times.after)}, times);
  }

  void add_counters(const Measurement& before, const Measurement& after) {
    for (const auto& [name, value] : after.counters) {
      const auto old = before.counters.find(name);
      if (old == before.counters.end()) continue;
      if (old->second == value) {
        ++result_.equal_counters;
      } else {
        result_.counters.push_back({after.id, name, old->second, value});
      }
    }
  }

  Comparison result_;
  Family own_;
  Family controls_;
  Family untested_;
  std::set<std::string> devices_;
};

}  // namespace

size_t Comparison::count(Verdict verdict) const {
  return std::ranges::count(times, verdict, [](const TimeChange& one) { return one.judgement.verdict; });
}

size_t Comparison::broken() const {
  return std::ranges::count_if(
      uncompared, [](const Uncompared& one) { return one.absence == Absence::Broken && one.engine == kOwnEngine; });
}

bool Comparison::passed() const { return is_complete && broken() == 0 && count(Verdict::Regression) == 0; }

Comparison compare(const Results& base, const Results& changed, const Criteria& criteria) {
  Comparer comparer(base, changed, criteria);
  for (const Measurement& after : changed.measurements) comparer.add(base.find(after.id, after.engine), &after);
  for (const Measurement& before : base.measurements) {
    if (changed.find(before.id, before.engine) == nullptr) comparer.add(&before, nullptr);
  }
  return comparer.finish();
}

}  // namespace isorun::tools::harness::bench
