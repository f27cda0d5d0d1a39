#include "compiler/schedule/cpu/winograd_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/work.h"

namespace isorun::compiler::schedule {
namespace {

using Column = std::span<const float>;

/// A channel whose weights are all 0 still spreads an infinite input, or a huge one's rounding errors.
constexpr float kLeastScale = 0x1p-20F;

double total_size(std::span<const float> weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0, [](double sum, float w) { return sum + std::abs(w); });
}

bool has_few_bits(Column column) {
  constexpr int kFewBits = 12;
  const float largest = std::abs(std::ranges::max(column, {}, [](float w) { return std::abs(w); }));
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) + 1 - kFewBits), 1.0);
  return std::ranges::all_of(column, [&](float w) { return std::nearbyint(w / unit) == w / unit; });
}

/// Whether a column whose weights sum to `size` gives each channel and each tap a fair share of that. `shares` are the
/// channels' usual ones.
bool is_even(Column column, double size, const std::vector<double>& shares, size_t taps) {
  constexpr double kNegligible = 0x1p-10;
  constexpr double kMostNegligibleShare = 1.0 / 8;
  constexpr double kLeastTapShare = 1.0 / 64;
  std::vector<double> by_tap(taps);
  double missing = 0;
  for (size_t channel = 0; channel < shares.size(); ++channel) {
    const double usual = shares[channel] / static_cast<double>(taps);
    for (size_t tap = 0; tap < taps; ++tap) {
      const double weight = std::abs(column[channel * taps + tap]);
      by_tap[tap] += weight;
      missing += weight < kNegligible * usual * size ? usual : 0;
    }
  }
  return missing <= kMostNegligibleShare && std::ranges::min(by_tap) >= kLeastTapShare * std::ranges::max(by_tap);
}

}  // namespace

std::optional<std::vector<float>> find_channel_scales(std::span<const float> weights, size_t channels, size_t taps) {
  // A column of zeros is exact by any method.
  std::vector<std::pair<Column, double>> columns;
  std::vector<double> shares(channels);
  for (size_t start = 0; start < weights.size(); start += channels * taps) {
    count_work(channels);
    const Column column = weights.subspan(start, channels * taps);
    const double size = total_size(column);
    if (size == 0) continue;
    if (!std::isfinite(size) || has_few_bits(column)) return std::nullopt;
    columns.emplace_back(column, size);
    for (size_t i = 0; i < channels; ++i) shares[i] += total_size(column.subspan(i * taps, taps)) / size;
  }
  if (columns.empty()) return std::nullopt;
  for (double& share : shares) share /= static_cast<double>(columns.size());
  for (const auto& [column, size] : columns) {
    if (!is_even(column, size, shares, taps)) return std::nullopt;
  }
  const double largest = std::ranges::max(shares);
  std::vector<float> scales;
  for (const double share : shares) scales.push_back(std::max(static_cast<float>(share / largest), kLeastScale));
  return scales;
}

}  // namespace isorun::compiler::schedule
