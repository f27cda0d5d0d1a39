#include "tools/harness/check/runner.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "base/format.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "tools/harness/check/localize.h"
#include "tools/harness/check/trial.h"

namespace isorun::tools::harness {
namespace {

/// The workers of one thread. It keeps a single engine at a time, since each may hold much of a device's memory.
class Crew {
 public:
  Crew(const Plan& plan, const Interruption& interruption) : plan_(plan), interruption_(interruption) {
    if (plan.reference) reference_.emplace(*plan.reference, plan.options, interruption);
  }

  Engine& engine(size_t column) {
    const EngineSpec& spec = plan_.engines[column / plan_.modes.size()];
    if (!engine_ || engine_->spec().name != spec.name) engine_.emplace(spec, plan_.options, interruption_);
    return *engine_;
  }

  Engine* reference() { return reference_ ? &*reference_ : nullptr; }

 private:
  const Plan& plan_;
  const Interruption& interruption_;
  std::optional<Engine> engine_;
  std::optional<Engine> reference_;
};

class Runner {
 public:
  Runner(const Plan& plan, const Interruption& interruption, const Observer& observer)
      : plan_(plan), interruption_(interruption), observer_(observer), all_{.parts = {plan.part}} {}

  Results run() {
    all_.parts[0].planned = plan_.cases.size() * plan_.engines.size() * plan_.modes.size();
    for (const Case& test : plan_.cases) {
      CaseInfo& info = all_.cases.emplace_back(CaseInfo{test.name, {}, test.settings.tags});
      if (test.outline) info.operators.assign(test.outline->operators.begin(), test.outline->operators.end());
    }
    try {
      open_columns();
    } catch (const Interrupted&) {
      return all_;
    }
    run_everything();
    for (int i = 0; i < plan_.reruns; ++i) rerun_failures();
    compare_digests();
    if (!plan_.localize_folder.empty()) localize_failures();
    return all_;
  }

 private:
  void open_columns() {
    Crew crew(plan_, interruption_);
    for (const EngineSpec& spec : plan_.engines) {
      const protocol::Identity& identity = crew.engine(all_.columns.size()).open();
      for (const Mode mode : plan_.modes) all_.columns.push_back({spec.name, mode, plan_.machine, identity});
    }
    if (crew.reference() != nullptr) crew.reference()->open();
  }

  /// Does `work` for each of `count` items on the plan's threads. What it gives, `record` gets under the lock.
  template <typename Work, typename Record>
  void in_parallel(std::string_view phase, size_t count, const Work& work, const Record& record) {
    std::atomic<size_t> next = 0;
    size_t done = 0;
    std::mutex lock;
    const int jobs = static_cast<int>(std::min<size_t>(plan_.jobs, count));
    parallel_for(jobs, jobs, [&](size_t) {
      Crew crew(plan_, interruption_);
      try {
        for (size_t item = next++; item < count && !interruption_.requested(); item = next++) {
          auto outcome = work(item, crew);
          const std::scoped_lock guard(lock);
          record(item, std::move(outcome));
          all_.parts[0].seconds = stopwatch_.seconds();
          observer_(all_, phase, ++done, count);
        }
      } catch (const Interrupted&) {
        return;
      }
    });
  }

  Result judge(size_t place, size_t column, Crew& crew) const {
    const Case& test = plan_.cases[place];
    const Expectation* entry = plan_.expectations.find(test.name, all_.columns[column]);
    Result result = entry != nullptr && entry->policy == Policy::Skip
                        ? Result{.status = Status::Skip, .message = entry->tracking.reason, .attempts = 0}
                        : try_case(test, all_.columns[column].mode, crew.engine(column), crew.reference());
    result.test = place;
    result.column = column;
    apply(entry, result);
    if (result.status != Status::Pass && result.status != Status::Skip)
      result.repeat = plan_.repeat_command(test, all_.columns[column]);
    return result;
  }

  void run_everything() {
    const size_t cases = plan_.cases.size();
    in_parallel(
        "checking", all_.parts[0].planned,
        [&](size_t item, Crew& crew) { return judge(item % cases, item / cases, crew); },
        [&](size_t, Result result) {
          all_.results.push_back(std::move(result));
          ++all_.parts[0].finished;
        });
  }

  std::vector<Result*> failures() {
    std::vector<Result*> found;
    for (Result& result : all_.results) {
      if (result.status == Status::Fail) found.push_back(&result);
    }
    return found;
  }

  void rerun_failures() {
    const std::vector<Result*> failed = failures();
    in_parallel(
        "rerunning failures", failed.size(),
        [&](size_t item, Crew& crew) { return judge(failed[item]->test, failed[item]->column, crew).status; },
        [&](size_t item, Status status) {
          ++failed[item]->attempts;
          if (status != Status::Fail && status != Status::Skip) failed[item]->status = Status::Flaky;
        });
  }

  /// Fails each result whose bits differ from those of the first engine that ran its case in its mode.
  void compare_digests() {
    std::ranges::sort(all_.results, {}, &Result::column);
    std::map<std::pair<size_t, Mode>, const Result*> firsts;
    for (Result& result : all_.results) {
      if (result.digests.empty()) continue;
      const Result& first =
          *firsts.emplace(std::pair(result.test, all_.columns[result.column].mode), &result).first->second;
      const auto [own, other] = std::ranges::mismatch(result.digests, first.digests);
      if (own == result.digests.end() || other == first.digests.end()) continue;
      const Case& test = plan_.cases[result.test];
      Column both = all_.columns[result.column];
      both.device = format("{},{}", all_.columns[first.column].device, both.device);
      result.status = Status::Fail;
      result.stage = Stage::Numeric;
      result.data_set = test.data_sets[own - result.digests.begin()].name;
      result.message =
          format("{}: the bits differ from those of {}", result.data_set, all_.columns[first.column].device);
      result.repeat = plan_.repeat_command(test, both);
      departs_from_[&result] = first.column;
    }
  }

  std::string localize_one(const Result& result, Crew& crew) const {
    const Case& test = plan_.cases[result.test];
    const Column& column = all_.columns[result.column];
    std::string name = format("{}-{}{}{}", test.name, column.device, column.mode == Mode::Plain ? "" : "-",
                              column.mode == Mode::Plain ? "" : to_string(column.mode));
    std::ranges::replace_if(name, [](char letter) { return letter == '/' || letter == ':'; }, '-');
    const auto departure = departs_from_.find(&result);
    std::optional<Engine> first;
    if (departure != departs_from_.end())
      first.emplace(plan_.engines[departure->second / plan_.modes.size()], plan_.options, interruption_);
    return localize(test, *std::ranges::find(test.data_sets, result.data_set, &DataSet::name), column.mode,
                    crew.engine(result.column), first ? *first : *crew.reference(),
                    format("{}/{}", plan_.localize_folder, name), first.has_value());
  }

  void localize_failures() {
    std::vector<Result*> failed = failures();
    std::erase_if(failed, [](const Result* result) { return result->stage != Stage::Numeric; });
    in_parallel(
        "localizing", failed.size(), [&](size_t item, Crew& crew) { return localize_one(*failed[item], crew); },
        [&](size_t item, std::string finding) { failed[item]->localization = std::move(finding); });
  }

  const Plan& plan_;
  const Interruption& interruption_;
  const Observer& observer_;
  Results all_;
  /// For each result whose bits differ from another's, the column of that one.
  std::map<const Result*, size_t> departs_from_;
  Stopwatch stopwatch_;
};

}  // namespace

Results run_plan(const Plan& plan, const Interruption& interruption, const Observer& observer) {
  return Runner(plan, interruption, observer).run();
}

}  // namespace isorun::tools::harness
