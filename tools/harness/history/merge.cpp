#include "tools/harness/history/merge.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "tools/harness/cases/selection.h"
#include "tools/harness/comparison/wording.h"

namespace isorun::tools::harness::bench {
namespace {

/// Shard counts differ between devices, so each count is a set of its own. Two devices may have the same count, so a
/// shard is missing if there are fewer of it than of another.
std::vector<std::string> problems_of(const std::vector<Results>& all) {
  std::vector<std::string> problems;
  std::map<int, std::map<int, int>> given;
  for (const Results& part : all) {
    require_shard(part.shard, part.shards);
    ++given[part.shards][part.shard];
    if (!part.is_complete) problems.push_back(format("Shard {}/{} is incomplete.", part.shard, part.shards));
  }
  for (auto& [shards, counts] : given) {
    int most = 0;
    for (const auto& entry : counts) most = std::max(most, entry.second);
    std::vector<int> missing;
    for (int shard = 1; shard <= shards; ++shard) {
      if (counts[shard] < most) missing.push_back(shard);
    }
    if (!missing.empty())
      problems.push_back(format("Of {} shards, these are missing: {}.", shards, cell_text(join(missing, ", "))));
  }
  return problems;
}

/// The distinct values of a member of all the results, in order.
template <typename Member>
std::string distinct(const std::vector<Results>& all, std::string_view separator, const Member& member) {
  std::set<std::string> values;
  for (const Results& part : all) values.insert(member(part));
  return join(values, separator);
}

Machine machine_of(const std::vector<Results>& all) {
  const auto has_same_cores = [&](const Results& part) { return part.machine.cores == all[0].machine.cores; };
  return {distinct(all, " and ", [](const Results& part) { return part.machine.host; }),
          distinct(all, " and ", [](const Results& part) { return part.machine.cpu; }),
          std::ranges::all_of(all, has_same_cores) ? all[0].machine.cores : 0,
          distinct(all, " and ", [](const Results& part) { return part.machine.system; })};
}

void pool(Measurement& into, const Measurement& more) {
  if (into.outcome != Outcome::Ok) return;
  if (more.outcome != Outcome::Ok) {
    into = more;
    return;
  }
  int first_round = 0;
  for (const ProcessRun& run : into.runs) first_round = std::max(first_round, run.round + 1);
  for (const ProcessRun& run : more.runs) into.runs.emplace_back(run).round += first_round;
  into.compile_seconds.insert(into.compile_seconds.end(), more.compile_seconds.begin(), more.compile_seconds.end());
}

std::vector<Measurement> pooled_measurements(const std::vector<Results>& all) {
  std::vector<Measurement> pooled;
  std::map<std::pair<std::string, std::string>, std::pair<size_t, std::string>> seen;
  for (const Results& part : all) {
    for (const Measurement& one : part.measurements) {
      const std::string hardware = format("{}, {}", hardware_text(part.machine), one.identity.name);
      const auto [entry, is_new] = seen.try_emplace({one.id, one.engine}, pooled.size(), hardware);
      const auto& [place, first_hardware] = entry->second;
      if (is_new) {
        pooled.push_back(one);
      } else if (hardware == first_hardware || one.outcome != Outcome::Ok || pooled[place].outcome != Outcome::Ok) {
        pool(pooled[place], one);
      } else {
        user_error("\"{}\" ran on different hardware ({}; {}), so its times cannot be pooled; use `isorun compare`",
                   cell_text(one.id), cell_text(first_hardware), cell_text(hardware));
      }
    }
  }
  return pooled;
}

/// Keeps the fullest of several files of one run, as before and after it was resumed or merged.
void drop_repeats(std::vector<Results>& all) {
  std::ranges::sort(all, std::greater(), [](const Results& part) {
    return std::tuple(run_names(part).size(), part.is_complete, part.measurements.size());
  });
  std::set<std::string> seen;
  std::vector<Results> kept;
  for (Results& part : all) {
    const std::vector<std::string> names = run_names(part);
    const size_t known =
        std::ranges::count_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
    if (known == 0) kept.push_back(std::move(part));
    if (known != 0 && known != names.size()) user_error("merged results overlap; merge the files that they came from");
  }
  all = std::move(kept);
}

}  // namespace

std::vector<std::string> run_names(const Results& results) {
  const std::vector<std::string_view> names = split_at(results.run, kRunSeparator);
  return {names.begin(), names.end()};
}

Merged merge(std::vector<Results> all) {
  drop_repeats(all);
  // Both halves of paired runs come out in the same order, so their rounds still match.
  std::ranges::sort(all, {}, [](const Results& part) { return std::tie(part.shard, part.pair, part.run); });
  std::set<std::string> pairs;
  for (const Results& part : all) {
    if (part.commit.hash != all[0].commit.hash) {
      user_error("results of {} and of {} cannot be merged; use `isorun compare`, or --history and --html",
                 commit_text(all[0].commit), commit_text(part.commit));
    }
    if (!pairs.insert(part.pair).second && !part.pair.empty())
      user_error("the two halves of a paired run cannot be merged; use `isorun compare`");
  }
  std::vector<std::string> problems = problems_of(all);
  Results results = {.run = distinct(all, kRunSeparator, [](const Results& part) { return part.run; }),
                     .pair = pairs.contains("") ? "" : join(pairs, kRunSeparator),
                     .started = std::ranges::min_element(all, {}, &Results::started)->started,
                     .machine = machine_of(all),
                     .commit = all[0].commit,
                     .is_complete = problems.empty(),
                     .measurements = pooled_measurements(all)};
  results.commit.is_dirty = std::ranges::any_of(all, [](const Results& part) { return part.commit.is_dirty; });
  return {std::move(results), std::move(problems)};
}

bool passed(const Results& results) {
  return results.is_complete && std::ranges::all_of(results.measurements, [](const Measurement& one) {
           return one.outcome == Outcome::Ok || one.engine != kOwnEngine;
         });
}

}  // namespace isorun::tools::harness::bench
