#pragma once

#include "tools/cli/harness/shared_arguments.h"
#include "tools/harness/cases/selection.h"
#include "tools/harness/check/runner.h"

namespace isorun::tools::cli {

/// What `check` is told to run, and how. Lists may be given at once with commas, or by repeating the option.
struct CheckArguments {
  std::vector<std::string> paths;
  std::vector<std::string> devices;
  std::vector<std::string> skipped_devices;
  std::vector<std::string> modes;
  harness::Filter filter;
  std::string expectations;
  bool update = false;
  std::string shard;
  std::string durations;
  std::string machine;
  int jobs = 0;
  int threads = 0;
  std::string timeout;
  std::string reruns = "1";
  std::string precision = "model";
  bool is_reproducible = false;
  bool tunes = false;
  std::string reference;
  bool localize = false;
  std::string localize_folder = "localized";
  EngineArguments reach;

  std::vector<Argument> declare();

  /// For the cases of `catalog` that are selected and in this shard. Throws a UserError if none is selected.
  harness::Plan plan(const harness::Catalog& catalog, const harness::Interruption& interruption) const;

 private:
  std::vector<std::string> chosen_devices() const;
  void choose_cases(const harness::Catalog& catalog, harness::Plan& plan) const;
  std::string repeat_command(const harness::Case& test, const harness::Column& column) const;
};

}  // namespace isorun::tools::cli
