#pragma once

#include "tools/harness/bench/suite.h"
#include "tools/harness/comparison/wording.h"

namespace isorun::tools::harness::bench {

/// "batch=1/seq=128", "image=1x3x224x224"
std::string to_string(const Sizes& sizes);

/// One engine's part in a Workload.
struct Entry {
  std::string id;
  std::string engine;
  Device device;
  bool symbolic = false;

  bool is_own() const { return engine == kOwnEngine; }
  /// "cuda", "cpu symbolic", "torch/cuda"
  std::string label() const;
};

/// A model with one set of inputs and options. Its entries are timed in alternation, on one machine.
struct Workload {
  Model model;
  std::string precision;
  /// 0 stands for all.
  int threads = 0;
  bool compile_only = false;
  Effort effort;
  /// The first is isorun's.
  std::vector<Entry> entries;
  /// Set if the model generates tokens. Its sizes then fix nothing.
  std::optional<protocol::Generation> generation;
  bool tunes = false;

  const std::string& id() const { return entries.front().id; }
};

/// Entries to be shown side by side. Each row has the same labels.
struct Table {
  struct Row {
    std::string label;
    std::vector<Entry> entries;
  };

  std::string title;
  bool compile_only = false;
  std::vector<Row> rows;
};

struct Plan {
  /// No entry is in two of them. Those of one model are next to each other.
  std::vector<Workload> workloads;
  std::vector<Table> tables;
};

/// The matrices that have one of `presets`; with no presets, those that are not `large`.
/// Throws a UserError if none has a preset that is asked for.
std::vector<Matrix> select_matrices(const std::vector<Matrix>& matrices, const std::vector<std::string>& presets);

/// The presets on lines such as "Benchmarks: cpu, large", which is a commit's trailer or a pull request's label.
std::vector<std::string> presets_in(std::string_view text);

Plan make_plan(const Suite& suite);

}  // namespace isorun::tools::harness::bench
