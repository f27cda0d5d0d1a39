#include "tools/harness/statistics/verdicts.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tools/harness/statistics/rank_test.h"

namespace isorun::tools::harness {
namespace {

/// A normal value is below this many deviations 9 times in 10.
constexpr double kDeviationsForPower = 1.2816;

std::vector<double> logarithms(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  return values;
}

/// Noise and slowdowns both scale a time, so it is logarithms that shift.
Shift shift_of(const TimesToCompare& times) {
  const std::vector<double> before = logarithms(times.before);
  std::vector<double> after = logarithms(times.after);
  if (!times.is_paired) return rank_sum_test(before, after);
  ISORUN_ASSERT(before.size() == after.size());
  for (size_t i = 0; i < after.size(); ++i) after[i] -= before[i];
  return signed_rank_test(after);
}

/// Enough to find, 9 times in 10, a shift of the estimated size or of `least_shift`, whichever is larger.
size_t runs_needed(const TimesToCompare& times, const Shift& shift, double least_shift, double level) {
  const double noise = shift.spread / std::max(std::abs(shift.estimate), least_shift);
  const double for_noise = std::pow((normal_deviations(level) + kDeviationsForPower) * noise, 2);
  const size_t runs = std::min(times.before.size(), times.after.size());
  return std::max(
      {static_cast<size_t>(std::ceil(for_noise)), least_sample_size(level, times.is_paired), runs + (runs + 1) / 2});
}

Verdict verdict_of(const Shift& shift, bool is_significant, double least_shift) {
  if (is_significant && std::abs(shift.estimate) >= least_shift)
    return shift.estimate > 0 ? Verdict::Regression : Verdict::Improvement;
  return shift.low > -least_shift && shift.high < least_shift ? Verdict::Unchanged : Verdict::Inconclusive;
}

}  // namespace

std::vector<Judgement> judge(const std::vector<TimesToCompare>& benchmarks, const Criteria& criteria) {
  std::vector<Shift> shifts;
  std::vector<double> p_values;
  for (const TimesToCompare& times : benchmarks) p_values.push_back(shifts.emplace_back(shift_of(times)).p_value);
  p_values = holm_adjusted(p_values);

  const double least_shift = std::log1p(criteria.min_effect);
  std::vector<Judgement> judgements;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const Shift& shift = shifts[i];
    const Verdict verdict = verdict_of(shift, p_values[i] <= criteria.false_alarm_rate, least_shift);
    const double level = criteria.false_alarm_rate / static_cast<double>(shifts.size());
    judgements.push_back(
        {verdict, std::exp(shift.estimate), std::exp(shift.low), std::exp(shift.high), p_values[i],
         verdict == Verdict::Inconclusive ? runs_needed(benchmarks[i], shift, least_shift, level) : 0});
  }
  return judgements;
}

}  // namespace isorun::tools::harness
