#pragma once

#include <map>

#include "tools/harness/results/stage.h"
#include "tools/protocol/value.h"

/// What `isorun bench` writes, and what `isorun compare` and `isorun report` read.
namespace isorun::tools::harness::bench {

/// What one worker process measured. Processes are independent of each other; the calls within one are not.
struct ProcessRun {
  /// From 0. The runs of one round, by all engines and both builds of a pair, were timed in alternation.
  int round = 0;
  /// The time of a call: the median of each short turn that this process had, in order. Turn N of every run of a round
  /// was taken at nearly the same moment.
  std::vector<double> turns;
  /// Over all timed calls, in seconds.
  int64_t calls = 0;
  double mean = 0;
  double median = 0;
  double deviation = 0;
  double min = 0;
  double p99 = 0;
  double load_seconds = 0;
  double first_run_seconds = 0;
  /// 0 if unknown.
  uint64_t peak_host_bytes = 0;
  uint64_t peak_device_bytes = 0;
};

enum class Outcome : uint8_t {
  Ok,
  Wrong,   ///< The outputs differ from the reference, so nothing was timed.
  Failed,  ///< It did not load or run.
};

/// "ok", "wrong", "failed"
std::string_view to_string(Outcome outcome);

/// Of a benchmark that generates tokens; otherwise all is 0.
struct GenerationFigures {
  /// Those that one call takes through the model.
  int64_t tokens = 0;
  /// The weights and cache that a step of decoding must read, and the most that the device was measured to read in a
  /// second.
  double bytes = 0;
  double peak_bandwidth = 0;
};

/// One benchmark on one engine. A file has at most one for each `id` and `engine`.
struct Measurement {
  /// Stable and readable, such as "resnet50/cuda/f16/batch=32". Engines that ran the same benchmark share it.
  std::string id;
  /// "isorun", or a peer as it was named: "onnxruntime", "torch-autotune".
  std::string engine;
  protocol::Identity identity;
  Outcome outcome = Outcome::Ok;
  /// Why it is not Ok.
  std::string message;
  /// Of a failure in this process. Files do not hold it.
  Cause cause = Cause::Model;
  /// What the outputs were checked against, and their largest relative L2 error.
  std::string reference;
  double error = 0;
  /// Empty for a benchmark that only compiles.
  std::vector<ProcessRun> runs;
  /// Of compiling with no cache, once for each time it was done.
  std::vector<double> compile_seconds;
  /// Exact, and better when lower: "module_bytes", "code_bytes", "weight_bytes", "kernels", "dispatches",
  /// "arena_bytes". One that is not known is absent.
  std::map<std::string, int64_t> counters;
  /// The arithmetic of a call, and the most that the device was measured to do in a second; 0 if unknown.
  double flops = 0;
  double peak_flops = 0;
  /// The wall time that this took, by which shards are balanced.
  double seconds = 0;
  GenerationFigures generation;

  /// The median of the runs' medians; 0 if there is no run.
  double median() const;
};

struct Machine {
  std::string host;
  std::string cpu;
  /// How many this process may use.
  int cores = 0;
  /// "Linux 6.1.0 x86_64"
  std::string system;

  bool operator==(const Machine&) const = default;
};

/// What was measured. All is "" or 0 where it is not known.
struct Commit {
  std::string hash;
  std::string subject;
  /// The committer's date, in seconds since 1970.
  int64_t time = 0;
  /// The work tree had changes.
  bool is_dirty = false;
};

/// One call of `isorun bench`; or, in paired mode, one build's half of it.
struct Results {
  /// Differs for every run and half, and is kept when a run is resumed.
  std::string run;
  /// The same for the two halves of a paired run; otherwise "".
  std::string pair;
  /// In seconds since 1970.
  int64_t started = 0;
  Machine machine;
  Commit commit;
  int shard = 1;
  int shards = 1;
  /// False if the run was stopped before its last benchmark.
  bool is_complete = true;
  std::vector<Measurement> measurements;

  /// Null if there is none.
  const Measurement* find(std::string_view id, std::string_view engine) const;
};

std::string to_json(const Results& results);
/// Whether a file's text says that it is of this format, and not, say, that of `isorun check`.
bool is_bench_results(std::string_view text);
/// These throw a UserError that names the file.
Results parse_results(std::string_view text, const std::string& path);
Results read_results(const std::string& path);

}  // namespace isorun::tools::harness::bench
