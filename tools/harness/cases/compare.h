#pragma once

#include "tools/harness/cases/tolerance.h"
#include "tools/protocol/value.h"

namespace isorun::tools::harness {

/// The element that is furthest out of its bound.
struct WorstElement {
  std::string output;
  std::vector<int64_t> index;
  std::string got;
  std::string want;
  /// How many of the output's elements are out of their bounds.
  int64_t differing = 0;
  int64_t elements = 0;
};

struct Mismatch {
  std::string message;
  /// Unset if it is types, shapes or the mean difference that are wrong.
  std::optional<WorstElement> worst;
};

/// Types and shapes must be equal. A float passes within atol + rtol * |want|, an integer within atol; NaN matches NaN.
std::optional<Mismatch> compare(const protocol::Value& got, const protocol::NamedValue& want,
                                const Tolerance& tolerance);

/// The first output that differs.
std::optional<Mismatch> compare(const protocol::Values& got, const protocol::Values& want, const Settings& settings);

}  // namespace isorun::tools::harness
