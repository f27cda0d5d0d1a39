#pragma once

#include "format/io/tensor_file.h"
#include "runtime/session/session.h"

namespace isorun::tools::cli {

/// What `run` found out.
struct RunReport {
  std::string model;
  std::vector<io::NamedTensor> outputs;
  double load_seconds = 0;
  double first_run_seconds = 0;
  /// Of the repeated runs, ascending.
  std::vector<double> seconds;
  std::optional<runtime::Profile> profile;
};

std::string to_text(const RunReport& report, const runtime::Session& session);
std::string to_json(const RunReport& report, const runtime::Session& session);

}  // namespace isorun::tools::cli
