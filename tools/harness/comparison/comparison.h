#pragma once

#include "tools/harness/bench/results.h"
#include "tools/harness/report/document.h"
#include "tools/harness/statistics/verdicts.h"

namespace isorun::tools::harness::bench {

/// One time of one benchmark, in seconds, on both sides.
struct TimeChange {
  std::string id;
  std::string engine;
  bool is_compile_time = false;
  /// The medians of the runs, and how many runs the side with fewer has.
  double before = 0;
  double after = 0;
  size_t runs = 0;
  bool is_paired = false;
  Judgement judgement;
};

struct CounterChange {
  std::string id;
  std::string counter;
  int64_t before = 0;
  int64_t after = 0;
};

/// Why a benchmark could not be compared.
enum class Absence : uint8_t { Broken, StillFailing, Fixed, Added, Missing };
inline constexpr std::array<std::string_view, 5> kAbsenceNames = {"broken", "still-failing", "fixed", "added",
                                                                  "missing"};

inline std::string_view to_string(Absence absence) { return kAbsenceNames[static_cast<size_t>(absence)]; }

struct Uncompared {
  std::string id;
  std::string engine;
  Absence absence = Absence::Added;
  std::string message;
};

struct Comparison {
  Commit base;
  Commit commit;
  Machine machine;
  Criteria criteria;
  bool is_paired = false;
  bool is_complete = true;
  std::vector<std::string> warnings;
  /// Of isorun, the largest change first.
  std::vector<TimeChange> times;
  /// Of other engines. A change in these says something about the machine, and fails nothing.
  std::vector<TimeChange> controls;
  /// Of isorun, where it was compiled too few times for any test to say anything.
  std::vector<TimeChange> untested_compile_times;
  /// Those that differ, the largest change first.
  std::vector<CounterChange> counters;
  size_t equal_counters = 0;
  std::vector<Uncompared> uncompared;

  size_t count(Verdict verdict) const;
  /// How many of isorun's benchmarks fail now, and did not before.
  size_t broken() const;
  bool passed() const;
};

Comparison compare(const Results& base, const Results& changed, const Criteria& criteria);

Document to_document(const Comparison& comparison);
std::string to_json(const Comparison& comparison);

}  // namespace isorun::tools::harness::bench
