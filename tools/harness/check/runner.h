#pragma once

#include <functional>

#include "tools/harness/cases/case.h"
#include "tools/harness/engines/engine.h"
#include "tools/harness/expectations/expectations.h"

namespace isorun::tools::harness {

/// Every case, on every engine, in every mode.
struct Plan {
  std::vector<Case> cases;
  std::vector<EngineSpec> engines;
  std::vector<Mode> modes;
  /// Set if some case needs one.
  std::optional<EngineSpec> reference;
  Expectations expectations;
  EngineOptions options;
  int jobs = 1;
  /// How often an unexpected failure is tried again, in new workers.
  int reruns = 1;
  /// If not "", numeric failures are traced to a node, and become small cases there.
  std::string localize_folder;
  std::string machine;
  Part part;
  /// The command that repeats one result.
  std::function<std::string(const Case& test, const Column& column)> repeat_command;
};

/// Told of each piece of work that is finished. Calls do not overlap.
using Observer = std::function<void(const Results& so_far, std::string_view phase, size_t done, size_t total)>;

/// Throws a DeviceError, before any case is run, if an engine or device is missing. When it is interrupted, it gives
/// what is finished.
Results run_plan(const Plan& plan, const Interruption& interruption, const Observer& observer);

}  // namespace isorun::tools::harness
