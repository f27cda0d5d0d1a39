#pragma once

#include <string>
#include <vector>

#include "base/stopwatch.h"

namespace isorun::tools::cli {

/// Writes results to standard output.
void print(std::string_view text);

/// Writes a line to standard error.
void note(std::string_view line);

/// Gives a command's results: `json` goes to `json_path` if there is one, where "-" is standard output; `text` goes to
/// standard output unless the JSON does.
void report(std::string_view text, std::string_view json, const std::string& json_path);

/// Lines up `rows` in columns. `alignment` has an 'l' or an 'r' for each column.
std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

/// Shows on standard error how long work is going: a bar on a terminal, else a line now and then. Short work shows
/// nothing.
class Progress {
 public:
  Progress();
  ~Progress() { clear(); }

  void update(std::string_view stage, size_t done, size_t total);
  /// Removes the bar, so that something else can be written.
  void clear();

 private:
  Stopwatch stopwatch_;
  bool is_terminal_;
  double next_update_;
  bool is_shown_ = false;
};

}  // namespace isorun::tools::cli
