#include "tools/harness/bench/runner.h"

#include <algorithm>
#include <list>
#include <set>

#include "base/format.h"
#include "base/parallel.h"
#include "tools/harness/bench/measured_engine.h"
#include "tools/harness/bench/peak.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr int kRounds = 5;
constexpr int kPairedRounds = 16;
constexpr double kSecondsPerRound = 0.2;
constexpr double kWarmUpShare = 0.25;

/// Turns are short, so that all engines meet the same noise. But the first call of a turn finds the caches cold, so a
/// turn should hold several.
constexpr double kShortestTurn = 1e-4;
constexpr double kCallsPerTurn = 5;
constexpr double kFewestTurns = 2;
constexpr double kMostTurns = 40;

size_t builds_for(const Entry& entry, const std::vector<Build>& builds) { return entry.is_own() ? builds.size() : 1; }

/// A workload as it is measured.
class Contest {
 public:
  Contest(const Workload& workload, std::vector<Build>& builds, ArtifactCache& artifacts)
      : workload_(workload),
        builds_(builds),
        artifacts_(artifacts),
        effort_(full_effort(workload.effort, builds.size() > 1)) {
    for (const Entry& entry : workload.entries) {
      for (size_t i = 0; i < builds_for(entry, builds); ++i)
        measured_.emplace_back(workload, entry, builds[i].registry, artifacts);
    }
  }

  const Workload& workload() const { return workload_; }
  std::list<MeasuredEngine>& all_measured() { return measured_; }
  bool runs_seeded_inputs() const { return !workload_.compile_only && task_ && task_->has_seeded_inputs(); }

  void make_task() {
    artifacts_.file_of(workload_.model);
    if (workload_.compile_only && std::ranges::all_of(workload_.entries, &Entry::is_own)) return;
    try {
      task_.emplace(workload_, builds_.front().registry, artifacts_);
    } catch (const EngineFailure& failure) {
      fail_all(failure);
    }
  }

  /// Adds the slow steps that may run beside any others. Other engines take longest, so they come first.
  void add_preparations(std::list<std::function<void()>>& steps) {
    if (workload_.compile_only || !task_) return;
    for (MeasuredEngine& measured : measured_) {
      if (measured.entry().is_own()) {
        steps.emplace_back([&] { measured.compile(); });
      } else {
        steps.emplace_front([&] { measured.load_peer(*task_); });
      }
    }
    steps.emplace_back([&] {
      try {
        task_->find_expected();
      } catch (const EngineFailure& failure) {
        missing_reference_ = failure;
      }
    });
  }

  void measure() {
    if (missing_reference_) fail_all(*missing_reference_);
    // Other engines come last among the entries, and must be checked first: their errors can raise isorun's limit.
    std::vector<MeasuredEngine*> order;
    for (MeasuredEngine& measured : measured_) order.insert(order.begin(), &measured);
    for (int round = 0; round < effort_.rounds; ++round) {
      workload_.compile_only ? compile_round(round, order) : time_round(round, order);
      std::ranges::reverse(order);
    }
  }

  void record() {
    const double flops = measured_.front().measurement().flops;
    const double bytes = measured_.front().measurement().generation.bytes;
    for (MeasuredEngine& measured : measured_) {
      Measurement& measurement = measured.measurement();
      if (!measured.entry().is_own()) measurement.flops = flops;
      if (!measured.entry().is_own()) measurement.generation.bytes = bytes;
      const auto is_its = [&](const Build& build) { return &build.registry == &measured.registry(); };
      std::vector<Measurement>& known = std::ranges::find_if(builds_, is_its)->results.measurements;
      std::erase_if(
          known, [&](const Measurement& old) { return old.id == measurement.id && old.engine == measurement.engine; });
      known.push_back(std::move(measurement));
    }
  }

 private:
  void fail_all(const EngineFailure& failure) {
    for (MeasuredEngine& measured : measured_) {
      if (measured.is_alive()) measured.fail(failure);
    }
  }

  void compile_round(int round, const std::vector<MeasuredEngine*>& order) {
    for (MeasuredEngine* measured : order) {
      if (measured->entry().is_own()) {
        measured->compile_again();
      } else if (round == 0 && task_) {
        measured->load_peer(*task_);
      }
    }
  }

  void time_round(int round, std::vector<MeasuredEngine*> order) {
    if (!task_) return;
    const double seconds = effort_.seconds.value();
    double slowest = 0;
    for (MeasuredEngine* measured : order) {
      measured->begin_round(round, *task_, kWarmUpShare * seconds);
      if (measured->is_alive()) slowest = std::max(slowest, measured->call_seconds());
    }
    const int turns = static_cast<int>(
        std::clamp(seconds / std::max(kShortestTurn, kCallsPerTurn * slowest), kFewestTurns, kMostTurns));
    for (int turn = 0; turn < turns; ++turn) {
      for (MeasuredEngine* measured : order) measured->take_turn(seconds / turns);
      std::ranges::reverse(order);
    }
    for (MeasuredEngine* measured : order) measured->end_round(round + 1 == effort_.rounds);
  }

  const Workload& workload_;
  std::vector<Build>& builds_;
  ArtifactCache& artifacts_;
  Effort effort_;
  std::list<MeasuredEngine> measured_;
  std::optional<Task> task_;
  std::optional<EngineFailure> missing_reference_;
};

class Runner {
 public:
  Runner(const std::vector<Workload>& workloads, std::vector<Build>& builds, ArtifactCache& artifacts,
         const Observer& observer)
      : workloads_(workloads), builds_(builds), artifacts_(artifacts), observer_(observer) {}

  void run() {
    while (done_ < workloads_.size()) {
      std::list<Contest> wave;
      const size_t end = std::min(done_ + artifacts_.options().jobs, workloads_.size());
      for (size_t i = done_; i < end; ++i) wave.emplace_back(workloads_[i], builds_, artifacts_);
      prepare(wave);
      for (; !wave.empty(); wave.pop_front()) finish(wave.front());
    }
  }

 private:
  using Steps = std::list<std::function<void()>>;

  void run_at_once(const Steps& steps) const {
    const std::vector<std::function<void()>> ordered(steps.begin(), steps.end());
    parallel_for(ordered.size(), artifacts_.options().jobs, [&](size_t place) { ordered[place](); });
  }

  void prepare(std::list<Contest>& wave) const {
    observer_(
        wave.size() > 1 ? format("preparing {} benchmarks", wave.size()) : "preparing " + wave.front().workload().id(),
        done_);
    Steps first;
    for (Contest& contest : wave) {
      for (MeasuredEngine& measured : contest.all_measured()) first.emplace_back([&] { measured.open(); });
    }
    run_at_once(first);
    Steps second;
    for (Contest& contest : wave) second.emplace_back([&] { contest.make_task(); });
    run_at_once(second);
    Steps third;
    for (Contest& contest : wave) contest.add_preparations(third);
    run_at_once(third);
  }

  void finish(Contest& contest) {
    const Workload& workload = contest.workload();
    const auto& on_seeded = artifacts_.options().on_seeded;
    if (on_seeded && contest.runs_seeded_inputs() && seeded_models_.insert(workload.model.name).second)
      on_seeded(workload.model);
    observer_("timing " + workload.id(), done_);
    contest.measure();
    if (builds_.size() == 1) add_peaks(contest);
    contest.record();
    ++done_;
    if (done_ == workloads_.size() || workloads_[done_].model.name != workload.model.name)
      artifacts_.forget(workload.model);
    observer_("done with " + workload.id(), done_);
  }

  /// Another engine gets the peak of its device if isorun ran there too.
  void add_peaks(Contest& contest) {
    const Workload& workload = contest.workload();
    for (MeasuredEngine& measured : contest.all_measured()) {
      const Entry& entry = measured.entry();
      Measurement& measurement = measured.measurement();
      const std::string key = format("{} {} {}", entry.device.name, workload.precision, workload.threads);
      // The speed of a simulator says nothing, and the probes would take it minutes.
      const bool is_wanted = entry.is_own() && measurement.flops > 0 && measurement.identity.kind != "sim";
      if (is_wanted && !peaks_.contains(key))
        peaks_[key] = measure_peak_flops(workload, entry, measured.registry(), artifacts_);
      if (peaks_.contains(key) && !measurement.runs.empty()) measurement.peak_flops = peaks_.at(key);
      if (measurement.generation.bytes > 0 && measurement.identity.kind != "sim" && !bandwidths_.contains(key))
        bandwidths_[key] = measure_peak_bandwidth(workload, entry, measured.registry(), artifacts_);
      if (bandwidths_.contains(key)) measurement.generation.peak_bandwidth = bandwidths_.at(key);
    }
  }

  const std::vector<Workload>& workloads_;
  std::vector<Build>& builds_;
  ArtifactCache& artifacts_;
  const Observer& observer_;
  size_t done_ = 0;
  std::map<std::string, double> peaks_;
  std::map<std::string, double> bandwidths_;
  std::set<std::string> seeded_models_;
};

}  // namespace

Effort full_effort(const Effort& effort, bool is_paired) {
  return {effort.rounds.value_or(is_paired ? kPairedRounds : kRounds), effort.seconds.value_or(kSecondsPerRound)};
}

bool is_measured(const Workload& workload, const std::vector<Build>& builds) {
  return std::ranges::all_of(workload.entries, [&](const Entry& entry) {
    return std::ranges::all_of(std::span(builds).first(builds_for(entry, builds)), [&](const Build& build) {
      const Measurement* found = build.results.find(entry.id, entry.engine);
      return found != nullptr && found->outcome == Outcome::Ok;
    });
  });
}

void run_workloads(const std::vector<Workload>& workloads, std::vector<Build>& builds, const RunOptions& options,
                   const Interruption& interruption, const Observer& observer) {
  ArtifactCache artifacts(options, interruption);
  Runner(workloads, builds, artifacts, observer).run();
}

}  // namespace isorun::tools::harness::bench
