#pragma once

#include <functional>

#include "tools/cli/common/command.h"
#include "tools/harness/results/results.h"

namespace isorun::tools::cli {

/// Where `check`, `compare` and `report` put results. "-" is standard output, where one format may replace the summary.
struct ReportFiles {
  std::string json;
  std::string junit;
  std::string markdown;
  std::string html;

  /// `others`, followed by the declarations of these.
  std::vector<Argument> declare(std::vector<Argument> others);

  /// Throws a UserError if one could not be written. That is better learnt before a long run than after it.
  void check_writable() const;

  /// Writes the JSON alone, if it goes to a file.
  void checkpoint(const harness::Results& results) const;

  /// How each format is made. Only those that were asked for are called.
  struct Formats {
    std::function<std::string()> json;
    std::function<std::string()> junit;
    std::function<std::string()> markdown;
    std::function<std::string()> html;
  };

  /// Writes them all, and prints `summary`.
  void write(std::string summary, const Formats& formats) const;

  /// Writes them all, prints the summary, and gives the exit code.
  int finish(const harness::Results& results) const;
};

}  // namespace isorun::tools::cli
