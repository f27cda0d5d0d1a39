#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace isorun::tools::harness {

/// How far one output may lie from its expected value. A list of several bounds runs along the last axis.
struct Tolerance {
  std::vector<double> rtol = {1e-3};
  std::vector<double> atol = {1e-5};
  /// Bounds the mean absolute difference.
  std::optional<double> mean_atol;
};

/// What a case's data.json says.
struct Settings {
  Tolerance common;
  std::map<size_t, Tolerance> by_output;
  std::vector<std::string> tags;

  const Tolerance& of_output(size_t place) const { return by_output.contains(place) ? by_output.at(place) : common; }
};

/// `defaults` serves for what the file leaves out. Throws a UserError that names the file and the key.
Settings read_settings(const std::string& path, const Tolerance& defaults);

/// Writes a data.json with a tolerance for each output.
void write_tolerances(const std::string& path, const std::vector<Tolerance>& tolerances);

}  // namespace isorun::tools::harness
