#pragma once

#include "tools/harness/engines/engine.h"

/// What a suite file says. docs/checking/benchmarking.md describes it.
namespace isorun::tools::harness::bench {

struct Model {
  std::string name;
  /// A file, a case's folder, a URL, or hf:OWNER/REPOSITORY[@REVISION]/FILE.
  std::string source;
  /// Of a download.
  std::string sha256;
  Sizes sizes;
  /// The inputs that are seeded with whole numbers, each with the least and the greatest.
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  std::optional<Definition> definition;
  /// If set, the relative L2 error that is allowed.
  std::optional<double> tolerance;
  /// If not "", the input_N.pb files there are the inputs.
  std::string input_folder;
};

struct Device {
  /// What ids call it.
  std::string name;
  /// What a worker opens, or a compiler targets.
  std::string device;
  std::vector<int> cores;
  /// If not "", the machine must be of this architecture.
  std::string architecture;
  std::vector<std::string> tags;
};

/// How long a benchmark is measured.
struct Effort {
  /// How many processes each build of isorun gets, one after the other.
  std::optional<int> rounds;
  /// Of calls, for each engine in each round.
  std::optional<double> seconds;
};

/// Stands for every combination of its lists.
struct Matrix {
  std::string name;
  std::vector<std::string> presets;
  std::vector<std::string> models;
  std::vector<std::string> devices = {"cpu"};
  /// ENGINE[/DEVICE]
  std::vector<std::string> peers;
  std::vector<std::string> precisions = {"model"};
  bool tunes = false;
  /// 0 stands for all.
  std::vector<int> threads = {0};
  /// Each overrides the sizes of a model.
  std::vector<Sizes> sizes = {{}};
  /// Whether isorun compiles for any size, and not for those that are run.
  std::vector<bool> symbolic = {false};
  bool compile_only = false;
  /// Whether the models generate tokens, which only the command line asks for. Each of `sizes` then has a "context" or
  /// a "prompt", and may have a "batch".
  bool generates = false;
  Effort effort;
};

struct Suite {
  std::map<std::string, Model> models;
  std::map<std::string, Device> devices;
  std::vector<Matrix> matrices;
};

inline constexpr std::array<std::string_view, 4> kPrecisions = {"model", "tf32", "f16", "bf16"};
inline constexpr int kMaxRounds = 1000;
inline constexpr double kMaxSeconds = 3600;

/// Relative paths in it start from its folder. Throws a UserError with the line and the cause.
Suite read_suite(const std::string& path);

/// Parses FILE.py[:FUNCTION], where the function is `build` by default.
Definition parse_definition(const std::string& text, const std::string& model_name);

}  // namespace isorun::tools::harness::bench
