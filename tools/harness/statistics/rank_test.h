#pragma once

#include <span>
#include <vector>

namespace isorun::tools::harness {

/// What a rank test says of how far one sample lies above another.
struct Shift {
  /// The Hodges-Lehmann estimate.
  double estimate = 0;
  /// Holds the true shift at least 95 times in 100. Infinite where the samples are too small for that.
  double low = 0;
  double high = 0;
  /// The chance of so lopsided a result, in either direction, if there is no shift. Ties count against a shift.
  double p_value = 1;
  /// A robust deviation of the difference between one value of each sample.
  double spread = 0;
};

/// The Mann-Whitney test of two independent samples, neither empty. Exact up to 70 values each.
Shift rank_sum_test(std::span<const double> before, std::span<const double> after);

/// Wilcoxon's signed-rank test of at least one pair, given as their differences. Exact up to 99 pairs.
Shift signed_rank_test(std::span<const double> differences);

/// The least size of each sample with which a test can give a p-value of `level` or less.
size_t least_sample_size(double level, bool is_paired);

/// Holm's adjustment: if nothing has changed, the chance that any result is `x` or less is at most `x`, however the
/// tests depend on each other.
std::vector<double> holm_adjusted(std::span<const double> p_values);

/// 0 if there are no values.
double median_of(std::vector<double> values);

/// The median distance from the median, scaled to be the standard deviation of normal values.
double robust_deviation(std::vector<double> values);

/// How many deviations a normal value lies from its mean with the chance `level`, on either side.
double normal_deviations(double level);

}  // namespace isorun::tools::harness
