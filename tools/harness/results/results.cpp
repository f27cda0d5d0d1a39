#include "tools/harness/results/results.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/hash.h"

namespace isorun::tools::harness {
namespace {

/// Of the parts that share a plan.
void add_shard_problems(const std::vector<const Part*>& parts, std::vector<std::string>& problems) {
  const Part& first = *parts[0];
  std::map<int, int> uses;
  for (const Part* part : parts) ++uses[part->shard];
  const auto name = [&](int shard) { return format("{}/{}", shard, first.shards); };
  std::vector<std::string> missing;
  for (int shard = 1; shard <= first.shards; ++shard) {
    if (uses[shard] == 0) missing.push_back(name(shard));
    if (uses[shard] > 1)
      problems.push_back(
          format("shard {} of the run on {} is given {} times", name(shard), first.devices, uses[shard]));
  }
  if (missing.size() == 1)
    problems.push_back(format("shard {} of the run on {} is missing", missing[0], first.devices));
  if (missing.size() > 1)
    problems.push_back(format("shards {} of the run on {} are missing", join(missing, ", "), first.devices));
}

template <typename Key>
size_t place_of(std::map<Key, size_t>& places, const Key& key) {
  return places.try_emplace(key, places.size()).first->second;
}

}  // namespace

std::string Results::label(size_t column) const {
  const Column& shown = columns[column];
  const bool is_one_machine = std::ranges::count(columns, shown.machine, &Column::machine) == std::ssize(columns);
  return shown.device + (shown.mode == Mode::Plain ? "" : format(" [{}]", to_string(shown.mode))) +
         (is_one_machine || shown.machine.empty() ? "" : " on " + shown.machine);
}

std::array<int, kStatusNames.size()> Results::counts(size_t column) const {
  std::array<int, kStatusNames.size()> counts = {};
  for (const Result& result : results) counts[static_cast<size_t>(result.status)] += result.column == column;
  return counts;
}

std::vector<const Result*> Results::sorted() const {
  std::vector<const Result*> order;
  order.reserve(results.size());
  for (const Result& result : results) order.push_back(&result);
  std::ranges::sort(order, {},
                    [&](const Result* result) { return std::tie(cases[result->test].name, result->column); });
  return order;
}

std::vector<std::string> Results::problems() const {
  std::vector<std::string> all;
  std::map<std::string, std::vector<const Part*>> plans;
  for (const Part& part : parts) {
    plans[part.plan].push_back(&part);
    for (const std::string& problem : part.problems) {
      if (std::ranges::count(all, problem) == 0) all.push_back(problem);
    }
    if (part.finished < part.planned) {
      all.push_back(format("{}the run on {} was interrupted after {} of {} results",
                           part.shards == 1 ? "" : format("shard {}/{} of ", part.shard, part.shards), part.devices,
                           part.finished, part.planned));
    }
  }
  if (is_merged) {
    for (const auto& plan : plans) add_shard_problems(plan.second, all);
  }
  const bool is_one_shard = !is_merged && !parts.empty() && parts[0].shards > 1;
  const bool has_run = std::ranges::any_of(results, [](const Result& result) { return result.status != Status::Skip; });
  if (!has_run && !is_one_shard && all.empty()) all.emplace_back("no case was run");
  return all;
}

std::vector<std::string> Results::remarks() const {
  std::map<std::pair<std::string, bool>, int> counts;
  for (const Result& result : results) {
    if (!result.reference.empty() && result.status != Status::Skip)
      ++counts[{result.reference, result.consistency_only}];
  }
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto& [key, count] : counts) {
    lines.push_back(format("{} compared with {}, for want of stored outputs{}",
                           count == 1 ? "1 result was" : format("{} results were", count), key.first,
                           key.second ? ": consistency only, since it is the same engine" : ""));
  }
  std::set<std::string> on_host;
  for (const Result& result : results) on_host.insert(result.host_operators.begin(), result.host_operators.end());
  if (!on_host.empty())
    lines.push_back("work on strings or encoded images ran on the host, for " + join(on_host, ", "));
  std::map<size_t, std::vector<std::string>> digests;
  for (const Result* result : sorted()) {
    if (!result->digests.empty()) digests[result->column].push_back(join(result->digests, " "));
  }
  for (const auto& [column, each] : digests) {
    lines.push_back(format("digest {} of {} {} on {}", to_string(hash_text(join(each, "\n"))), each.size(),
                           each.size() == 1 ? "case" : "cases", label(column)));
  }
  return lines;
}

bool Results::passed() const { return problems().empty() && std::ranges::none_of(results, is_bad, &Result::status); }

std::string device_text(const protocol::Identity& identity) {
  const std::string engine = identity.engine == "isorun" ? "" : format("{} {}", identity.engine, identity.version);
  return engine + (engine.empty() || identity.name.empty() ? "" : ", ") + identity.name +
         (identity.software ? " (software)" : "");
}

Results merge(const std::vector<Results>& all) {
  Results merged = {.is_merged = true};
  std::map<std::string, size_t> cases;
  std::map<std::tuple<std::string, Mode, std::string>, size_t> columns;
  std::map<std::pair<size_t, size_t>, size_t> cells;
  for (const Results& one : all) {
    merged.parts.insert(merged.parts.end(), one.parts.begin(), one.parts.end());
    std::vector<size_t> new_columns;
    for (const Column& column : one.columns) {
      new_columns.push_back(place_of(columns, {column.device, column.mode, column.machine}));
      if (new_columns.back() == merged.columns.size()) merged.columns.push_back(column);
    }
    for (Result result : one.results) {
      const CaseInfo& test = one.cases[result.test];
      result.test = place_of(cases, test.name);
      if (result.test == merged.cases.size()) merged.cases.push_back(test);
      result.column = new_columns[result.column];
      const size_t cell = place_of(cells, {result.test, result.column});
      if (cell == merged.results.size()) merged.results.push_back(result);
      if (result.status > merged.results[cell].status) merged.results[cell] = result;
    }
  }
  return merged;
}

}  // namespace isorun::tools::harness
