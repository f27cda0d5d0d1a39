#pragma once

#include <functional>
#include <string>

#include "compiler/interface/import_options.h"
#include "format/module/trial.h"

namespace isorun::compiler {

/// What large F32 tensors are stored and multiplied in. Sums stay in F32.
enum class Precision : uint8_t { Model, Tf32, F16, BF16 };

struct Options {
  Precision precision = Precision::Model;
  /// Whether the code must give the same bits on every device.
  bool is_reproducible = false;
  /// How many threads may compile at once.
  int threads = 1;
  /// If not empty, an existing folder that receives each IR as text.
  std::string dump_folder;
  /// If set, is told the present stage and how much of it is done. Calls do not overlap.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
  /// If set, is told of troubles that do not stop the work, such as a cache that cannot be written.
  std::function<void(const std::string&)> warn;
  /// If set, candidate schedules are timed by it, and the fastest are taken.
  module::TrialTimer timer;
  /// Where those choices are remembered; "" for nowhere.
  std::string tuning_folder;
};

struct ModelOptions {
  import::Options import;
  Options compiler;
  /// Where compiled modules are kept; "" to keep none.
  std::string cache_folder;
};

/// Parses "model", "tf32", "f16" or "bf16".
Precision parse_precision(std::string_view name);

}  // namespace isorun::compiler
