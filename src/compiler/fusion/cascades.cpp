#include "compiler/fusion/cascades.h"

#include <algorithm>

#include "compiler/fusion/links.h"

namespace isorun::compiler::fusion {
namespace {

constexpr size_t kMostLinks = 4;

/// Whether the step makes one tensor, and stores all of it.
bool is_layer(const Step& step) {
  return (group_of<group::Rows>(step) != nullptr || group_of<group::Contraction>(step) != nullptr) &&
         step.node->is<Map, Reduce, Contract>() && step.defines.size() == 1 && stored_by(step) == step.defines;
}

Step join(std::vector<Step> links) {
  group::Cascade cascade;
  Step whole = join_links(links, cascade.buffers);
  for (const Step& link : links) {
    const auto* rows = group_of<group::Rows>(link);
    cascade.links.push_back(rows != nullptr ? group::Cascade::Link(*rows) : *group_of<group::Contraction>(link));
  }
  whole.group = std::move(cascade);
  return whole;
}

}  // namespace

void join_cascades(const std::vector<bool>& escapes, CascadeJudge judge, std::vector<Step>& steps) {
  const auto users = count_users(steps);
  const auto feeds = [&](const Step& step, const Step& next) {
    const ValueId id = is_layer(step) && is_layer(next) ? only_result(step, escapes) : -1;
    return id >= 0 && users.at(id) == 2 && touches(next, id);
  };
  const auto run_of = [&](size_t first, size_t count) {
    const std::span<const Step> run = std::span(steps).subspan(first, count);
    return join({run.begin(), run.end()});
  };
  // For each place, the most that the steps from there on can save, and how many of them the first step then takes.
  std::vector<double> savings(steps.size() + 1);
  std::vector<size_t> lengths(steps.size(), 1);
  for (size_t first = steps.size(); first-- > 0;) {
    savings[first] = savings[first + 1];
    for (size_t count = 2; count <= std::min(kMostLinks, steps.size() - first); ++count) {
      if (!feeds(steps[first + count - 2], steps[first + count - 1])) break;
      const double saving = judge(*group_of<group::Cascade>(run_of(first, count))) + savings[first + count];
      if (saving <= savings[first]) continue;
      savings[first] = saving;
      lengths[first] = count;
    }
  }
  std::vector<Step> joined;
  for (size_t first = 0; first < steps.size(); first += lengths[first])
    joined.push_back(lengths[first] == 1 ? std::move(steps[first]) : run_of(first, lengths[first]));
  steps = std::move(joined);
}

}  // namespace isorun::compiler::fusion
