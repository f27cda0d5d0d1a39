#include "tools/harness/statistics/change_points.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "tools/harness/statistics/rank_test.h"

// A least-squares partition proposes cuts, and each must then hold up among its nearest values.
namespace isorun::tools::harness {
namespace {

using Values = std::span<const double>;
/// Where each stretch starts, and lastly the length of the series.
using Cuts = std::vector<size_t>;

constexpr size_t kShortestPlateau = 3;
/// How many values on each side of a cut are its evidence.
constexpr size_t kWindow = 24;
constexpr double kLeastNoise = 1e-3;
/// A long history has a great many places for chance to imitate a step, so these are strict.
constexpr double kLeastStandardErrors = 5;
constexpr double kGreatestPValue = 1e-3;
/// A step may be wherever the fit is worse than the best by less than this many deviations.
constexpr double kBlurDeviations = 3;

double median(Values values) { return median_of({values.begin(), values.end()}); }

/// From the differences of neighbours, which steps and drift hardly touch.
double noise_of(Values values) {
  std::vector<double> differences;
  for (size_t i = 1; i < values.size(); ++i) differences.push_back(values[i] - values[i - 1]);
  return differences.empty() ? kLeastNoise : std::max(robust_deviation(differences) / std::numbers::sqrt2, kLeastNoise);
}

/// A running median of five removes outliers and leaves steps where they are.
std::vector<double> without_outliers(Values values) {
  const size_t width = std::min<size_t>(5, values.size());
  std::vector<double> result(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    result[i] = median(values.subspan(std::min(i - std::min(i, width / 2), values.size() - width), width));
  return result;
}

/// The partition with the least squared error, plus `penalty` for each stretch.
Cuts proposed_cuts(Values values, double penalty) {
  const size_t count = values.size();
  std::vector<double> sums = {0};
  for (const double value : values) sums.push_back(sums.back() + value - values[0]);
  std::vector<double> best(count + 1, std::numeric_limits<double>::infinity());
  std::vector<size_t> last_start(count + 1, 0);
  best[0] = 0;
  for (size_t end = kShortestPlateau; end <= count; ++end) {
    for (size_t start = 0; start + kShortestPlateau <= end; ++start) {
      const double sum = sums[end] - sums[start];
      const double cost = best[start] + penalty - sum * sum / static_cast<double>(end - start);
      if (cost >= best[end]) continue;
      best[end] = cost;
      last_start[end] = start;
    }
  }
  Cuts cuts = {count};
  while (cuts.back() > 0) cuts.push_back(last_start[cuts.back()]);
  std::ranges::reverse(cuts);
  return cuts;
}

/// The values near a cut, as far as the cuts beside it.
struct Surroundings {
  size_t first;
  Values all;
  Values before;
  Values after;

  Surroundings(Values values, const Cuts& cuts, size_t cut)
      : first(cuts[cut] - std::min(kWindow, cuts[cut] - cuts[cut - 1])),
        all(values.subspan(first, std::min(cuts[cut] + kWindow, cuts[cut + 1]) - first)),
        before(all.first(cuts[cut] - first)),
        after(all.subspan(before.size())) {}
};

/// At least 1 for a cut that holds up.
double strength(const Surroundings& near, double noise, double least_step) {
  const double step = std::abs(median(near.after) - median(near.before));
  const double shares = 1 / static_cast<double>(near.before.size()) + 1 / static_cast<double>(near.after.size());
  const double error = std::max(noise, noise_of(near.all)) * std::sqrt(shares * std::numbers::pi / 2);
  const double size = std::min(step / least_step, step / error / kLeastStandardErrors);
  return size < 1 || rank_sum_test(near.before, near.after).p_value <= kGreatestPValue ? size : 1 - 1 / (1 + size);
}

/// The weakest goes first, since its neighbours then have more evidence.
void drop_weak_cuts(Values values, double noise, double least_step, Cuts& cuts) {
  constexpr double kEnd = std::numeric_limits<double>::infinity();
  const auto strength_at = [&](size_t cut) {
    return cut == 0 || cut + 1 == cuts.size() ? kEnd : strength({values, cuts, cut}, noise, least_step);
  };
  std::vector<double> strengths(cuts.size());
  for (size_t cut = 0; cut < cuts.size(); ++cut) strengths[cut] = strength_at(cut);
  while (std::ranges::min(strengths) < 1) {
    const auto weakest = std::ranges::min_element(strengths) - strengths.begin();
    cuts.erase(cuts.begin() + weakest);
    strengths.erase(strengths.begin() + weakest);
    for (const size_t cut : {weakest - 1, weakest}) strengths[cut] = strength_at(cut);
  }
}

/// Places a step by absolute error, so that no outlier weighs more than the step's height.
Plateau locate(const Surroundings& near, double noise) {
  const double old_level = median(near.before);
  const double new_level = median(near.after);
  const double height = std::abs(new_level - old_level);
  // Entry i is for a step after value i. The cap lets one slow run beside the step widen the range.
  const double cap = std::min(height, 2 * noise * kBlurDeviations);
  std::vector<double> errors;
  double error = 0;
  for (const double value : near.all.first(near.all.size() - 1)) {
    error += std::min(std::abs(value - old_level), cap) - std::min(std::abs(value - new_level), cap);
    errors.push_back(error);
  }
  const auto best = std::ranges::min_element(errors);
  const auto is_plausible = [&](double other) { return other <= *best + kBlurDeviations * noise; };
  const auto place = [&](auto at) { return near.first + 1 + (at - errors.begin()); };
  return {.start = place(best),
          .earliest = place(std::ranges::find_if(errors, is_plausible)),
          .latest = place(std::find_if(errors.rbegin(), errors.rend(), is_plausible).base() - 1)};
}

}  // namespace

std::vector<Plateau> find_plateaus(std::span<const double> times, double min_effect) {
  if (times.empty()) return {};
  std::vector<double> values;
  for (const double time : times) values.push_back(std::log(time));
  const double noise = noise_of(values);
  const double penalty = 2 * noise * noise * std::log(static_cast<double>(values.size()));
  Cuts cuts = proposed_cuts(without_outliers(values), penalty);
  drop_weak_cuts(values, noise, std::log1p(min_effect), cuts);

  std::vector<Plateau> plateaus(1);
  for (size_t cut = 1; cut + 1 < cuts.size(); ++cut)
    cuts[cut] = plateaus.emplace_back(locate({values, cuts, cut}, noise)).start;
  for (size_t i = 0; i < plateaus.size(); ++i) {
    const Values own = Values(values).subspan(cuts[i], cuts[i + 1] - cuts[i]);
    plateaus[i].level = std::exp(median(own));
    plateaus[i].noise = robust_deviation({own.begin(), own.end()});
  }
  return plateaus;
}

}  // namespace isorun::tools::harness
