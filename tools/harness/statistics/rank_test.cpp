#include "tools/harness/statistics/rank_test.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "tools/harness/bench/summary.h"

// Both tests count how many of their contrasts are negative: the differences across two samples, or the means of any
// two paired differences. With no shift, that count has a distribution that depends on the sizes alone.
namespace isorun::tools::harness {
namespace {

/// The chance of each count, from 0 up.
using Distribution = std::vector<double>;

constexpr size_t kMostExactContrasts = 5000;
constexpr double kIntervalTail = 0.025;
constexpr double kDeviationsPerMedianDistance = 1.4826;

Distribution rank_sum_distribution(size_t left, size_t right) {
  // The greatest of i + j values is from the left sample with the chance i / (i + j), and then exceeds j others.
  std::vector<Distribution> row(right + 1, Distribution{1});
  for (size_t i = 1; i <= left; ++i) {
    for (size_t j = 1; j <= right; ++j) {
      const double from_left = static_cast<double>(i) / static_cast<double>(i + j);
      Distribution next(i * j + 1);
      for (size_t count = 0; count < row[j].size(); ++count) next[count + j] = from_left * row[j][count];
      for (size_t count = 0; count < row[j - 1].size(); ++count) next[count] += (1 - from_left) * row[j - 1][count];
      row[j] = std::move(next);
    }
  }
  return row.back();
}

Distribution signed_rank_distribution(size_t pairs) {
  Distribution chances = {1};
  for (size_t rank = 1; rank <= pairs; ++rank) {
    chances.resize(chances.size() + rank);
    for (size_t count = chances.size(); count-- > 0;)
      chances[count] = (chances[count] + (count >= rank ? chances[count - rank] : 0)) / 2;
  }
  return chances;
}

Distribution normal_distribution(size_t contrasts, double variance) {
  Distribution chances(contrasts + 1);
  for (size_t count = 0; count <= contrasts; ++count) {
    const double distance = static_cast<double>(count) - static_cast<double>(contrasts) / 2;
    chances[count] = std::exp(-distance * distance / (2 * variance)) / std::sqrt(2 * std::numbers::pi * variance);
  }
  return chances;
}

Shift shift_from(std::vector<double> contrasts, Distribution at_most, double spread) {
  std::ranges::sort(contrasts);
  std::partial_sum(at_most.begin(), at_most.end(), at_most.begin());
  const auto not_above = std::ranges::upper_bound(contrasts, 0.0) - contrasts.begin();
  const auto not_below = contrasts.end() - std::ranges::lower_bound(contrasts, 0.0);
  const size_t rare_counts = std::ranges::upper_bound(at_most, kIntervalTail) - at_most.begin();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {.estimate = median_of(contrasts),
          .low = rare_counts == 0 ? -kInfinity : contrasts[rare_counts - 1],
          .high = rare_counts == 0 ? kInfinity : contrasts[contrasts.size() - rare_counts],
          .p_value = std::min(1.0, 2 * at_most[std::min(not_above, not_below)]),
          .spread = spread};
}

}  // namespace

Shift rank_sum_test(std::span<const double> before, std::span<const double> after) {
  ISORUN_ASSERT(!before.empty() && !after.empty());
  std::vector<double> contrasts;
  for (const double first : before) {
    for (const double second : after) contrasts.push_back(second - first);
  }
  const size_t count = contrasts.size();
  const double variance = static_cast<double>(count * (before.size() + after.size() + 1)) / 12;
  return shift_from(contrasts,
                    count <= kMostExactContrasts ? rank_sum_distribution(before.size(), after.size())
                                                 : normal_distribution(count, variance),
                    robust_deviation(contrasts));
}

Shift signed_rank_test(std::span<const double> differences) {
  ISORUN_ASSERT(!differences.empty());
  const size_t pairs = differences.size();
  std::vector<double> contrasts;
  for (size_t i = 0; i < pairs; ++i) {
    for (size_t j = i; j < pairs; ++j) contrasts.push_back((differences[i] + differences[j]) / 2);
  }
  const size_t count = contrasts.size();
  const double variance = static_cast<double>(count * (2 * pairs + 1)) / 12;
  return shift_from(
      contrasts, count <= kMostExactContrasts ? signed_rank_distribution(pairs) : normal_distribution(count, variance),
      std::numbers::sqrt2 * robust_deviation(contrasts));
}

size_t least_sample_size(double level, bool is_paired) {
  // The most lopsided result is one of 2^n signings, or of "2n choose n" orders, and it has a mirror image.
  double outcomes = 1;
  for (size_t size = 1;; ++size) {
    outcomes *= is_paired ? 2 : 4 - 2 / static_cast<double>(size);
    if (2 / outcomes <= level) return size;
  }
}

std::vector<double> holm_adjusted(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t test) { return p_values[test]; });
  std::vector<double> adjusted(order.size());
  double so_far = 0;
  for (size_t left = order.size(); const size_t test : order) {
    so_far = std::clamp(p_values[test] * static_cast<double>(left--), so_far, 1.0);
    adjusted[test] = so_far;
  }
  return adjusted;
}

double median_of(std::vector<double> values) { return bench::quantile(std::move(values), 0.5); }

double robust_deviation(std::vector<double> values) {
  const double centre = median_of(values);
  for (double& value : values) value = std::abs(value - centre);
  return kDeviationsPerMedianDistance * median_of(std::move(values));
}

double normal_deviations(double level) {
  double low = 0;
  double high = 40;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > level ? low : high) = middle;
  }
  return low;
}

}  // namespace isorun::tools::harness
