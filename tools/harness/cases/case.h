#pragma once

#include "tools/harness/cases/tolerance.h"
#include "tools/harness/onnx/outline.h"

namespace isorun::tools::harness {

/// The files of one run of a model, each with its number.
struct DataSet {
  std::string name;
  std::vector<std::pair<size_t, std::string>> inputs;
  /// If there are none, a reference engine gives them.
  std::vector<std::pair<size_t, std::string>> outputs;
};

/// Where a case's inputs come from.
enum class Inputs : uint8_t {
  Files,
  Seeded,
  /// Element i of n is i / n, as in ONNX's `light` tests.
  Ramp,
};

struct Case {
  /// "SUITE/CASE", after the last two parts of its path.
  std::string name;
  /// What `isorun check` takes to run this case alone.
  std::string path;
  std::string model;
  /// Of an ONNX model that can be read.
  std::optional<onnx::Outline> outline;
  Inputs inputs = Inputs::Files;
  /// At least one.
  std::vector<DataSet> data_sets;
  Settings settings;
  /// If not "", the model must be refused with a message that matches this extended regular expression.
  std::string refusal;

  bool needs_reference() const;
};

struct Catalog {
  /// Sorted by name.
  std::vector<Case> cases;
  /// The suites whose folders were searched, as against those that only single cases were given from.
  std::set<std::string> whole_suites;
};

/// The model.onnx, or model file of another format, that makes a folder a case.
std::optional<std::string> model_in(const std::string& folder);

/// The cases at and below `paths`.
Catalog find_cases(const std::vector<std::string>& paths);

/// The inputs of a data set, each under the name of its input in `slots`.
protocol::Values read_inputs(const Case& test, const DataSet& set, const std::vector<onnx::Slot>& slots);
protocol::Values read_outputs(const Case& test, const DataSet& set);

}  // namespace isorun::tools::harness
