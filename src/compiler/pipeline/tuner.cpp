#include "compiler/pipeline/tuner.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/program.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/legalize/legalize.h"
#include "format/target/limits.h"

namespace isorun::compiler {
namespace {

using module::Trial;

constexpr size_t kCandidates = 16;
/// The groups whose kernels are compiled and loaded together.
constexpr size_t kGroupsAtOnce = 24;
/// A smaller gain over the cost model's choice may be noise.
constexpr double kLeastGain = 1.03;

std::string key_of(const group::Group& group) { return to_string(group::hash_of(group)); }

/// Whether a group has one size, and can run on any data, since it looks nothing up.
bool can_time(const group::Group& group) {
  const Exprs exprs = exprs_of(group);
  const auto looks_up = [](const Expr& load) { return load.position()[0].contains(ExprKind::Load); };
  const auto is_fixed = [](const group::Buffer& buffer) { return buffer.elements.is_constant(); };
  const auto has_fixed_extent = [](const Expr& axis) { return axis.is_constant() || axis.extent().is_constant(); };
  return collect(exprs, ExprKind::Symbol).empty() && std::ranges::all_of(buffers_of(group), is_fixed) &&
         std::ranges::all_of(axes_of(group), has_fixed_extent) &&
         std::ranges::all_of(collect(exprs, ExprKind::Axis), has_fixed_extent) &&
         std::ranges::none_of(collect(exprs, ExprKind::Load), looks_up);
}

/// Gathers plans into a trial, with equal kernels once.
class TrialWriter {
 public:
  explicit TrialWriter(const Target& target) : trial_{target} {}

  void add(const schedule::Plan& plan) {
    Trial::Run& run = trial_.runs.emplace_back();
    for (const group::Buffer& buffer : plan.buffers)
      run.buffer_bytes.push_back(estimate(buffer.elements) * byte_size(buffer.type));
    for (const schedule::Launch& launch : plan.launches) {
      const ExprMap threads = {{schedule::thread_count(), trial_.target.compute_units}};
      for (int64_t round = 0; round < estimate(substitute(launch.rounds, threads)); ++round) {
        const auto value = [&](const Expr& e) {
          return substitute(substitute(e, threads), {{schedule::launch_round(), round}}).bits();
        };
        Trial::Launch made{.groups = static_cast<int64_t>(value(launch.groups)), .buffers = launch.buffers};
        if (made.groups == 0) continue;
        made.kernel = place_of(launch.kernel);
        for (const Expr& argument : launch.arguments) made.scalars.push_back(value(argument));
        run.launches.push_back(std::move(made));
      }
    }
  }

  Trial finish(emit::Emitter emitter, int threads) {
    trial_.code = emitter(kernels_, trial_.target, {.threads = threads});
    return std::move(trial_);
  }

 private:
  int32_t place_of(const kernel::Kernel& kernel) {
    const auto [place, is_new] = places_.emplace(kernel::hash_of(kernel), static_cast<int32_t>(kernels_.size()));
    if (is_new) kernels_.push_back(legalize::legalize(kernel, trial_.target));
    return place->second;
  }

  Trial trial_;
  std::vector<kernel::Kernel> kernels_;
  std::unordered_map<Hash, int32_t, HashHasher> places_;
};

}  // namespace

Hash hash_of(const Target& target) {
  Hash hash = hash_text(format("target {} {} {} {}", to_string(target), target.architecture,
                               to_string(target.index_type), join(target.features, ",")));
  for_each_limit(target, [&](const char*, int64_t value) { hash = combine(hash, value); });
  return hash;
}

Tuner::Tuner(const Target& target, emit::Emitter emitter, const Options& options)
    : target_(target), emitter_(emitter), options_(options) {
  if (!options.timer || options.tuning_folder.empty() || os::build_id().empty()) return;
  // What suits one thread of a processor need not suit many.
  const Hash key = combine(hash_of(target), target.has_workgroups() ? 0 : options.threads);
  winners_ = table_.emplace(options.tuning_folder, key, hash_bytes(os::build_id())).read();
}

void Tuner::tune(const std::vector<fusion::Step>& steps) {
  if (!options_.timer) return;
  std::map<std::string, const group::Group*> untimed;
  find_untimed(steps, untimed);
  std::vector<const group::Group*> groups;
  for (const auto& [key, group] : untimed) groups.push_back(group);
  for (size_t first = 0; first < groups.size(); first += kGroupsAtOnce) {
    if (options_.progress) options_.progress("tuning", first, groups.size());
    time(std::span(groups).subspan(first, std::min(kGroupsAtOnce, groups.size() - first)));
    try {
      if (table_) table_->add(winners_);
    } catch (const UserError& error) {
      table_.reset();
      if (options_.warn) options_.warn(format("the tuned choices are not remembered: {}", error.what()));
    }
  }
}

schedule::Plan Tuner::schedule(const group::Group& group) const {
  const auto winner = winners_.empty() ? winners_.end() : winners_.find(key_of(group));
  if (winner == winners_.end()) return schedule::schedule(group, target_);
  const schedule::Candidates candidates = schedule::list_candidates(group, target_, kCandidates);
  const auto found = std::ranges::find(candidates, winner->second, &schedule::Candidate::name);
  return generate(group, found == candidates.end() ? candidates.front() : *found);
}

void Tuner::find_untimed(const std::vector<fusion::Step>& steps,
                         std::map<std::string, const group::Group*>& found) const {
  for (const fusion::Step& step : steps) {
    for (const std::vector<fusion::Step>& block : step.blocks) find_untimed(block, found);
    if (step.group && !winners_.contains(key_of(*step.group)) && can_time(*step.group))
      found.emplace(key_of(*step.group), &*step.group);
  }
}

void Tuner::time(std::span<const group::Group* const> groups) {
  TrialWriter writer(target_);
  std::vector<std::pair<std::string, schedule::Candidates>> contests;
  for (const group::Group* group : groups) {
    schedule::Candidates candidates = schedule::list_candidates(*group, target_, kCandidates);
    if (candidates.size() == 1) continue;
    for (const schedule::Candidate& candidate : candidates) writer.add(generate(*group, candidate));
    contests.emplace_back(key_of(*group), std::move(candidates));
  }
  if (contests.empty()) return;

  const std::vector<double> seconds = options_.timer(writer.finish(emitter_, options_.threads));
  std::span<const double> rest = seconds;
  for (const auto& [key, candidates] : contests) {
    const std::span<const double> times = rest.first(candidates.size());
    rest = rest.subspan(candidates.size());
    const auto best = std::ranges::min_element(times);
    winners_[key] = candidates[*best * kLeastGain < times[0] ? best - times.begin() : 0].name;
    for (size_t i = 0; i < candidates.size(); ++i)
      log_ += format("{} {:.2f} {} {}\n", key, times[i] * 1e6, candidates[i].name, candidates[i].workload);
  }
}

}  // namespace isorun::compiler
