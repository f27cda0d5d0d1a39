#pragma once

#include <span>
#include <vector>

namespace isorun::tools::harness {

/// A stretch of a series over which nothing changed.
struct Plateau {
  /// The place of its first value. It lasts until the next plateau.
  size_t start = 0;
  /// Noise blurs a step: the true start is from `earliest` to `latest`.
  size_t earliest = 0;
  size_t latest = 0;
  double level = 0;
  /// The robust deviation of its values, as a fraction of the level.
  double noise = 0;
};

/// Cuts a series of positive times where it steps by the fraction `min_effect` or more, and stays there for at least
/// three values. Outliers and slow drift make no steps.
std::vector<Plateau> find_plateaus(std::span<const double> times, double min_effect);

}  // namespace isorun::tools::harness
