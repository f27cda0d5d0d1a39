#pragma once

#include "tools/harness/bench/results.h"
#include "tools/harness/history/database.h"

namespace isorun::tools::harness::bench {

/// What is kept of one measurement. Amounts are medians over its runs, and 0 where they are not known.
struct Point {
  /// A place in Timeline::commits.
  size_t commit = 0;
  int64_t started = 0;
  /// "" unless it failed.
  std::string failure;
  std::string version;
  double seconds = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
  double first_run_seconds = 0;
  double compile_seconds = 0;
  double peak_host_bytes = 0;
  double peak_device_bytes = 0;
  /// A JSON object.
  std::string counters;
};

/// Times are only comparable on the same hardware, so that is part of what a series is.
struct Series {
  std::string benchmark;
  std::string hardware;
  std::string engine;
  /// By commit. One that was measured several times has several points.
  std::vector<Point> points;
};

struct Timeline {
  /// Oldest first. A run of a changed work tree, or of no known commit, stands by itself.
  std::vector<Commit> commits;
  std::vector<Series> series;
};

/// Benchmark results over time, in an SQLite file that any number of processes may use at once.
class History {
 public:
  /// Makes the file if there is none, and brings an older one up to date. "" keeps the history in memory. Throws a
  /// UserError for a file of a newer isorun or of another program, and leaves it as it was.
  explicit History(std::string path);

  /// Adds all that it does not have yet, or on failure nothing. Gives how many measurements that is.
  size_t add(const std::vector<Results>& all);

  Timeline timeline() const;

 private:
  Database database_;
};

/// One page that needs no other file. A step in a time counts from the fraction `min_effect`.
std::string to_html(const Timeline& timeline, double min_effect);

}  // namespace isorun::tools::harness::bench
