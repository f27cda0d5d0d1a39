#pragma once

#include "tools/harness/cases/compare.h"
#include "tools/harness/results/stage.h"

namespace isorun::tools::harness {

/// One engine on one device of one machine, in one mode.
struct Column {
  std::string device;
  Mode mode = Mode::Plain;
  /// "" for the machines that share the shards of a run.
  std::string machine;
  protocol::Identity identity;
};

struct CaseInfo {
  std::string name;
  std::vector<std::string> operators;
  std::vector<std::string> tags;
};

/// What people have written of a known failure.
struct Tracking {
  std::string reason;
  std::string owner;
  std::string status;
  std::string fix;

  auto operator<=>(const Tracking&) const = default;
};

struct Result {
  /// Places in Results::cases and Results::columns.
  size_t test = 0;
  size_t column = 0;
  Status status = Status::Pass;
  Stage stage = Stage::None;
  /// Why it failed, or was skipped.
  std::string message;
  /// How it goes against its expectation.
  std::string surprise;
  /// Of a numeric failure: the name of its data set.
  std::string data_set;
  std::optional<WorstElement> worst;
  double seconds = 0;
  int attempts = 1;
  /// The engine that gave the expected values; "" if they were stored.
  std::string reference;
  /// The reference was the same engine, so agreeing with it shows only consistency.
  bool consistency_only = false;
  /// For a failure, the command that repeats it.
  std::string repeat;
  std::string localization;
  Tracking tracking;
  /// The operators that ran on the host, not on the device.
  std::vector<std::string> host_operators;
  /// Of reproducible code: a digest of the outputs of each data set that ran.
  std::vector<std::string> digests;
};

/// One call of `isorun check`.
struct Part {
  /// The same for all shards of a run: a digest of its cases, their shards and its columns.
  std::string plan;
  std::string devices;
  int shard = 1;
  int shards = 1;
  std::string host;
  double seconds = 0;
  /// How many results it has, and would have had if it was not interrupted.
  size_t finished = 0;
  size_t planned = 0;
  /// What is wrong besides its results.
  std::vector<std::string> problems;
};

struct Results {
  std::vector<Part> parts;
  std::vector<Column> columns;
  std::vector<CaseInfo> cases;
  /// In no particular order.
  std::vector<Result> results;
  /// Merged results must hold every shard of their runs.
  bool is_merged = false;

  /// "vulkan", "cpu [symbolic]", or where there are several machines "cuda on lab-3".
  std::string label(size_t column) const;
  /// How many of a column's results have each Status.
  std::array<int, kStatusNames.size()> counts(size_t column) const;
  /// By case name, then by column.
  std::vector<const Result*> sorted() const;
  /// All that fails the run besides its results, such as an interruption or a missing shard.
  std::vector<std::string> problems() const;
  /// Says which results had a reference engine in place of stored outputs, and gives each column's digest.
  std::vector<std::string> remarks() const;
  bool passed() const;
};

/// "NVIDIA H100", "onnxruntime 1.26", "llvmpipe (software)"
std::string device_text(const protocol::Identity& identity);

/// Where several have a result for the same case and column, the worst counts.
Results merge(const std::vector<Results>& all);

std::string to_json(const Results& results);
/// These throw a UserError that names the file.
Results parse_results(std::string_view text, const std::string& path);
Results read_results(const std::string& path);

}  // namespace isorun::tools::harness
