#pragma once

#include "base/file_ending.h"
#include "tools/cli/common/model_arguments.h"
#include "tools/cli/harness/shared_arguments.h"
#include "tools/harness/bench/artifact_cache.h"
#include "tools/harness/bench/shards.h"

namespace isorun::tools::cli {

/// What `bench` is told to measure. With a suite, an option that is given replaces what each benchmark says.
struct BenchArguments {
  /// Of these, only the path, the sizes and the threads are used.
  ModelArguments model;
  std::vector<std::string> devices;
  std::vector<std::string> peers;
  std::vector<std::string> precisions;
  std::vector<std::string> contexts;
  std::vector<std::string> prompts;
  std::string input_folder;
  bool symbolic = false;
  bool compile_only = false;
  std::string definition;
  std::string sha256;
  std::string tolerance;
  int rounds = 0;
  std::string seconds;

  std::vector<std::string> presets;
  std::string presets_file;
  std::vector<std::string> filters;
  std::string models_folder;
  std::string shard;
  std::string durations;

  int jobs = 1;
  std::string timeout;
  std::string reference;
  EngineArguments reach;

  std::vector<Argument> declare();

  bool is_suite() const { return has_ending(model.path, ".toml"); }
  /// The benchmarks that are selected and in this shard. Throws a UserError if none is selected.
  harness::bench::Plan plan(const harness::bench::Results& earlier) const;
  harness::bench::Shard chosen_shard() const;
  harness::bench::RunOptions run_options() const;

 private:
  harness::bench::Suite suite() const;
  void apply_generation_to(harness::bench::Matrix& matrix) const;
  void apply_to(harness::bench::Model& described) const;
  void apply_to(harness::bench::Matrix& matrix) const;
};

}  // namespace isorun::tools::cli
