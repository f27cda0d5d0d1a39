#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace isorun::tools::harness {

/// One benchmark's times before and after a change: one positive value for each process, and at least one on each side.
struct TimesToCompare {
  std::vector<double> before;
  std::vector<double> after;
  /// Values at the same place were measured one after the other. Both sides then have as many.
  bool is_paired = false;
};

enum class Verdict : uint8_t { Regression, Improvement, Inconclusive, Unchanged };
inline constexpr std::array<std::string_view, 4> kVerdictNames = {"regression", "improvement", "inconclusive",
                                                                  "unchanged"};

inline std::string_view to_string(Verdict verdict) { return kVerdictNames[static_cast<size_t>(verdict)]; }

struct Criteria {
  /// One time must be longer than the other by this fraction to count as a change.
  double min_effect = 0.05;
  /// The most that the chance may be of any regression or improvement in a whole report, if nothing has changed.
  double false_alarm_rate = 0.02;
};

struct Judgement {
  Verdict verdict = Verdict::Inconclusive;
  /// The time after over the time before, and its 95% interval: 0 to infinity if there are too few runs for one.
  double ratio = 1;
  double low = 0;
  double high = 0;
  /// Adjusted for the number of benchmarks.
  double p_value = 1;
  /// If it is inconclusive: about how many runs of each side would settle it.
  size_t runs_needed = 0;
};

/// Judges all the benchmarks of a report together. A change must be both significant and as large as the minimum
/// effect. "Unchanged" needs evidence too: an interval that lies within the minimum effect.
std::vector<Judgement> judge(const std::vector<TimesToCompare>& benchmarks, const Criteria& criteria);

}  // namespace isorun::tools::harness
