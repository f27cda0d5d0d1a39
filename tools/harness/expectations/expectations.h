#pragma once

#include <set>

#include "tools/harness/results/results.h"

namespace isorun::tools::harness {

enum class Policy : uint8_t {
  /// The case must fail, at one of the given stages.
  Strict,
  /// It may.
  Flaky,
  /// It is not run.
  Skip,
};
inline constexpr std::array<std::string_view, 3> kPolicyNames = {"strict", "flaky", "skip"};

/// Counted from 1, the column in characters.
struct TextPosition {
  size_t line = 0;
  size_t column = 0;
};

struct TextRange {
  TextPosition begin;
  /// Just past it.
  TextPosition end;
};

struct CasePattern {
  std::string text;
  TextRange range;
};

/// A column must fit one pattern of each list that has any, and have all the capabilities. What starts with "!" must
/// not hold instead.
struct Conditions {
  std::vector<std::string> engines;
  std::vector<std::string> devices;
  std::vector<std::string> modes;
  std::vector<std::string> vendors;
  std::vector<std::string> drivers;
  std::vector<std::string> capabilities;

  bool hold_for(const Column& column) const;
  auto operator<=>(const Conditions&) const = default;
};

/// One [[expect]] table.
struct Expectation {
  std::vector<CasePattern> cases;
  Conditions conditions;
  std::vector<Stage> stages;
  Policy policy = Policy::Strict;
  Tracking tracking;

  /// Its first and last lines, and where the value of `cases` lies.
  size_t first_line = 0;
  size_t last_line = 0;
  TextRange cases_range;
};

struct Expectations {
  std::string path;
  std::string text;
  std::vector<Expectation> entries;

  /// The first entry for that case and column, or null.
  const Expectation* find(std::string_view name, const Column& column) const;
};

/// Throws a UserError that gives the line at fault.
Expectations parse_expectations(std::string text, const std::string& path);

/// Gives a result the status that it has in the light of `entry`, which may be null, whatever entry it had before.
void apply(const Expectation* entry, Result& result);

/// What there was to choose cases from, by which a pattern can be seen to match nothing.
struct Universe {
  std::vector<std::string> names;
  std::set<std::string> whole_suites;

  /// Whether every case that `pattern` could mean was looked for.
  bool covers(std::string_view pattern) const;
  std::vector<std::string> matching(std::string_view pattern) const;
};

}  // namespace isorun::tools::harness
