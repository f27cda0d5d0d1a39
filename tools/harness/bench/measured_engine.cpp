#include "tools/harness/bench/measured_engine.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "tools/harness/bench/summary.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr int kWarmUpTurns = 8;
/// Warming up is over when a turn is no longer faster than this share of the one before.
constexpr double kSettled = 0.97;

int thread_count(const Workload& workload, const Entry& entry, const EngineRegistry& registry, int cpus) {
  if (workload.threads > 0) return workload.threads;
  if (!entry.device.cores.empty()) return static_cast<int>(entry.device.cores.size());
  // Only a remote worker knows how many it has.
  return entry.is_own() && !registry.launcher.empty() ? 0 : cpus;
}

}  // namespace

std::unique_ptr<Engine> make_engine(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                                    const ArtifactCache& artifacts) {
  const Device& device = entry.device;
  const RunOptions& options = artifacts.options();
  EngineSpec spec = entry.is_own() ? registry.find_runtime(device.device)
                                   : registry.find(format("{}/{}", entry.engine, device.device));
  return std::make_unique<Engine>(std::move(spec),
                                  EngineOptions{thread_count(workload, entry, registry, options.cpus),
                                                workload.precision, options.timeout, device.cores},
                                  artifacts.interruption());
}

MeasuredEngine::MeasuredEngine(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                               ArtifactCache& artifacts)
    : workload_(workload),
      entry_(entry),
      registry_(registry),
      artifacts_(artifacts),
      measurement_{entry.id, entry.engine} {
  if (workload.compile_only && entry.is_own()) {
    const std::string& target = entry.device.device;
    target_ = quoted_text(target);
    measurement_.identity = {.engine = entry.engine, .kind = target.substr(0, target.find(':')), .name = target};
    return;
  }
  engine_ = make_engine(workload, entry, registry, artifacts);
  engine_->start();
}

void MeasuredEngine::fail(Outcome outcome, const std::string& message) {
  measurement_.outcome = outcome;
  measurement_.message = message;
  measurement_.runs.clear();
  engine_.reset();
}

void MeasuredEngine::fail(const EngineFailure& failure) {
  fail(Outcome::Failed, failure.what());
  // Running out of time is no sign of a bug.
  measurement_.cause = failure.stage == Stage::Timeout ? Cause::Model : failure.cause;
}

template <typename Step>
void MeasuredEngine::attempt(const Step& step) {
  if (!is_alive()) return;
  const Stopwatch stopwatch;
  try {
    if (engine_) engine_->begin_case();
    step();
    if (engine_) engine_->pause();
  } catch (const EngineFailure& failure) {
    fail(failure);
  }
  measurement_.seconds += stopwatch.seconds();
}

void MeasuredEngine::open() {
  if (!engine_) return;
  measurement_.identity = engine_->open();
  target_ = engine_->target();
  const Device& device = entry_.device;
  if (!device.architecture.empty() && device.architecture != engine_->architecture()) {
    device_error("the device {} needs a machine of the architecture {}, and this one's is {}", device.name,
                 device.architecture, engine_->architecture());
  }
}

void MeasuredEngine::compile() {
  attempt([&] {
    const CompiledModule module = artifacts_.module_of(workload_, entry_, registry_, target_);
    module_path_ = module.path;
    measurement_.compile_seconds = {module.compilation.seconds};
    measurement_.counters = module.compilation.counters;
  });
}

void MeasuredEngine::compile_again() {
  attempt([&] {
    const Compilation compilation = artifacts_.compile_again(workload_, entry_, registry_, target_);
    measurement_.compile_seconds.push_back(compilation.seconds);
    measurement_.counters = compilation.counters;
  });
}

void MeasuredEngine::load_peer(const Task& task) {
  attempt([&] {
    const Stopwatch stopwatch;
    engine_->load({.path = task.path(),
                   .sizes = workload_.model.sizes,
                   .examples = task.inputs(),
                   .definition = workload_.model.definition,
                   .generation = workload_.generation});
    run_.load_seconds = stopwatch.seconds();
    const Compilation& told = engine_->compilation();
    measurement_.compile_seconds = {told.seconds > 0 ? told.seconds : run_.load_seconds};
    measurement_.counters = told.counters;
  });
}

void MeasuredEngine::load_module() {
  const Stopwatch stopwatch;
  engine_->load({.path = module_path_,
                 .contents = registry_.launcher.empty() ? std::nullopt : std::optional(map_file(module_path_)),
                 .generation = workload_.generation});
  run_.load_seconds = stopwatch.seconds();
}

void MeasuredEngine::check(Task& task) {
  const Answer answer = engine_->answer(task.inputs());
  run_.first_run_seconds = answer.seconds;
  call_seconds_ = std::numeric_limits<double>::infinity();
  const Accuracy accuracy = task.judge(answer);
  measurement_.reference = task.reference_for(answer);
  measurement_.error = std::max(measurement_.error, accuracy.error);
  if (!accuracy.fault.empty()) fail(Outcome::Wrong, format("against {}: {}", measurement_.reference, accuracy.fault));
}

void MeasuredEngine::warm_up(double seconds) {
  const Stopwatch stopwatch;
  double before = 0;
  do {
    before = std::exchange(call_seconds_, quantile(engine_->time(seconds / kWarmUpTurns), 0.5));
  } while (call_seconds_ < kSettled * before && stopwatch.seconds() < seconds);
}

void MeasuredEngine::begin_round(int round, Task& task, double warm_up_seconds) {
  if (is_alive() && !engine_) engine_ = make_engine(workload_, entry_, registry_, artifacts_);
  attempt([&] {
    if (entry_.is_own()) load_module();
    if (entry_.is_own() || round == 0) {
      run_.round = round;
      check(task);
    }
    if (is_alive()) warm_up(warm_up_seconds);
  });
}

void MeasuredEngine::take_turn(double seconds) {
  attempt([&] {
    const std::vector<double> times = engine_->time(seconds);
    run_.turns.push_back(quantile(times, 0.5));
    times_.insert(times_.end(), times.begin(), times.end());
  });
}

void MeasuredEngine::end_round(bool is_last) {
  if (!entry_.is_own() && !is_last) return;
  attempt([&] {
    const Usage usage = engine_->usage(is_last);
    run_.peak_host_bytes = usage.peak_host_bytes;
    run_.peak_device_bytes = usage.peak_device_bytes;
    measurement_.flops = usage.flops;
    if (const std::optional<protocol::Generation>& what = workload_.generation)
      measurement_.generation = {what->batch * (what->times_prompt ? what->length : 1),
                                 what->times_prompt ? 0 : usage.token_bytes};
    summarize(std::exchange(times_, {}), run_);
    measurement_.runs.push_back(std::exchange(run_, {}));
    engine_.reset();
  });
}

}  // namespace isorun::tools::harness::bench
