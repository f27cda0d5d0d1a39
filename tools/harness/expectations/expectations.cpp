#include "tools/harness/expectations/expectations.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "tools/harness/cases/selection.h"

namespace isorun::tools::harness {
namespace {

std::string lower_case(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) result += static_cast<char>(std::tolower(letter));
  return result;
}

/// A pattern is met if any of `names` matches it.
bool fits(const std::vector<std::string>& patterns, std::initializer_list<std::string_view> names) {
  bool is_open = true;
  bool is_named = false;
  for (const std::string& pattern : patterns) {
    const bool is_negated = pattern.starts_with('!');
    const std::string wanted = lower_case(pattern.substr(is_negated ? 1 : 0));
    const bool is_met =
        std::ranges::any_of(names, [&](std::string_view name) { return matches(wanted, lower_case(name)); });
    if (is_negated && is_met) return false;
    is_open &= is_negated;
    is_named |= is_met;
  }
  return is_open || is_named;
}

}  // namespace

bool Conditions::hold_for(const Column& column) const {
  const protocol::Identity& identity = column.identity;
  const auto is_met = [&](const std::string& capability) {
    const bool is_negated = capability.starts_with('!');
    return (std::ranges::count(identity.capabilities, capability.substr(is_negated ? 1 : 0)) > 0) != is_negated;
  };
  return fits(engines, {identity.engine}) && fits(devices, {identity.kind, column.device}) &&
         fits(modes, {to_string(column.mode)}) && fits(vendors, {identity.vendor}) &&
         fits(drivers, {identity.driver}) && std::ranges::all_of(capabilities, is_met);
}

const Expectation* Expectations::find(std::string_view name, const Column& column) const {
  const auto is_named = [&](const CasePattern& pattern) { return matches_case(pattern.text, name); };
  for (const Expectation& entry : entries) {
    if (std::ranges::any_of(entry.cases, is_named) && entry.conditions.hold_for(column)) return &entry;
  }
  return nullptr;
}

void apply(const Expectation* entry, Result& result) {
  result.tracking = entry != nullptr ? entry->tracking : Tracking();
  result.surprise.clear();
  if (result.status == Status::Skip) return;
  const bool has_failed = result.stage != Stage::None;
  result.status = has_failed ? Status::Fail : Status::Pass;
  if (entry == nullptr || (!has_failed && entry->policy != Policy::Strict)) return;
  if (has_failed && (entry->stages.empty() || std::ranges::count(entry->stages, result.stage) > 0)) {
    result.status = Status::ExpectedFailure;
    return;
  }
  if (!has_failed) result.status = Status::UnexpectedPass;
  result.surprise = format("line {} of the expectations says that it fails at {}", entry->first_line,
                           join(entry->stages, " or ", [](Stage stage) { return std::string(to_string(stage)); }));
}

bool Universe::covers(std::string_view pattern) const {
  const size_t slash = pattern.find('/');
  if (slash == std::string_view::npos) return !whole_suites.empty();
  return whole_suites.contains(std::string(pattern.substr(0, slash)));
}

std::vector<std::string> Universe::matching(std::string_view pattern) const {
  std::vector<std::string> result;
  for (const std::string& name : names) {
    if (matches_case(pattern, name)) result.push_back(name);
  }
  return result;
}

}  // namespace isorun::tools::harness
