#pragma once

#include <vector>

namespace isorun::harness::bench {

/// Interpolates between neighbours; 0 if there are no values.
double quantile(std::vector<double> values, double share);

}  // namespace isorun::harness::bench
