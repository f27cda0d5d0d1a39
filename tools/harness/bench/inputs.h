#pragma once

#include "tools/harness/bench/suite.h"
#include "tools/harness/cases/case.h"

namespace isorun::tools::harness::bench {

struct InputSet {
  protocol::Values inputs;
  /// The outputs that a case stores for them, and its tolerances.
  std::optional<protocol::Values> outputs;
  Settings settings;
  bool is_seeded = false;
};

/// Those in the model's input folder, if it has one. Else, if `path` is the model of a case, the first of its data sets
/// that has the model's sizes. Else seeded inputs, whose dynamic sizes are 1.
InputSet choose_inputs(const Model& model, const std::string& path, const std::vector<onnx::Slot>& slots);

}  // namespace isorun::tools::harness::bench
