#include "tools/harness/cases/selection.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace isorun::tools::harness {
namespace {

/// Added to each duration, so that cases which took no time are spread too.
constexpr double kLeastSeconds = 1e-3;

bool names_case(const std::string& filter, const std::string& name) {
  const bool is_pattern = filter.find_first_of("*?") != std::string::npos;
  return is_pattern ? matches_case(filter, name) : name.find(filter) != std::string::npos;
}

}  // namespace

bool matches(std::string_view pattern, std::string_view text) {
  size_t in_pattern = 0;
  size_t in_text = 0;
  // Where to go on from if the last * has to take one more character.
  std::optional<std::pair<size_t, size_t>> retry;
  while (in_text < text.size()) {
    const char wanted = in_pattern < pattern.size() ? pattern[in_pattern] : '\0';
    if (wanted == '*') {
      retry = {++in_pattern, in_text};
    } else if (wanted == '?' || (wanted == text[in_text] && wanted != '\0')) {
      ++in_pattern;
      ++in_text;
    } else if (retry) {
      in_pattern = retry->first;
      in_text = ++retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

bool matches_case(std::string_view pattern, std::string_view name) {
  const bool has_suite = pattern.find('/') != std::string_view::npos;
  return matches(pattern, has_suite ? name : name.substr(name.rfind('/') + 1));
}

bool Filter::selects(const Case& test) const {
  const auto is_named = [&](const std::string& filter) { return names_case(filter, test.name); };
  const auto is_used = [&](const std::string& name) { return test.outline && test.outline->operators.contains(name); };
  const auto is_tagged = [&](const std::string& tag) { return std::ranges::count(test.settings.tags, tag) > 0; };
  return (names.empty() || std::ranges::any_of(names, is_named)) && std::ranges::none_of(excluded, is_named) &&
         (operators.empty() || std::ranges::any_of(operators, is_used)) &&
         (tags.empty() || std::ranges::any_of(tags, is_tagged));
}

void require_shard(int shard, int count) {
  if (shard < 1 || shard > count || count > kMaxShards) user_error("there is no shard {}/{}", shard, count);
}

std::vector<int> assign_shards(const std::vector<std::string>& names, const std::map<std::string, double>& seconds,
                               int count) {
  double mean = 0;
  for (const auto& entry : seconds) mean += entry.second / static_cast<double>(seconds.size());
  std::vector<double> costs;
  costs.reserve(names.size());
  for (const std::string& name : names)
    costs.push_back(kLeastSeconds + (seconds.contains(name) ? seconds.at(name) : mean));

  // The longest case first, each to the shard that has least to do.
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t place) { return std::pair(-costs[place], place); });
  std::vector<double> loads(std::min<size_t>(count, names.size()));
  std::vector<int> shards(names.size());
  for (const size_t place : order) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += costs[place];
    shards[place] = static_cast<int>(lightest - loads.begin());
  }
  return shards;
}

}  // namespace isorun::tools::harness
