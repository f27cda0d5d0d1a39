#pragma once

#include "tools/harness/cases/tolerance.h"
#include "tools/protocol/value.h"

namespace isorun::tools::harness::bench {

struct Accuracy {
  /// The largest relative L2 error of an output.
  double error = 0;
  /// "" if the outputs are right.
  std::string fault;
};

/// The relative L2 error that is allowed at a precision, where nothing else is said.
double usual_limit(std::string_view precision, const protocol::Values& expected);

/// A tensor of floats passes if its relative L2 error is at most `limit`. Any other output must be equal, except that
/// 8-bit integers, which are quantised floats, may be off by 1.
Accuracy judge_by_norm(const protocol::Values& outputs, const protocol::Values& expected, double limit);

/// As `isorun check` does.
Accuracy judge_by_element(const protocol::Values& outputs, const protocol::Values& expected, const Settings& settings);

}  // namespace isorun::tools::harness::bench
