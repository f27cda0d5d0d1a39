#pragma once

#include "tools/harness/report/markup.h"

namespace isorun::tools::harness {

struct Section {
  std::string title;
  /// An 'l' or an 'r' for each column.
  std::string alignment;
  Row headings;
  /// The most important first. A section with none is not shown.
  std::vector<Row> rows;
  /// How many rows Markdown shows before it folds the rest away.
  size_t top = 0;
};

/// A report that reads the same on a terminal and in Markdown. All of it is plain text.
struct Document {
  std::string title;
  std::vector<std::string> paragraphs;
  std::vector<std::string> warnings;
  std::vector<Section> sections;
  std::string footnote;
};

/// Fits a comment on a pull request, however many rows there are. It says how many it leaves out.
std::string to_markdown(const Document& document);

/// Printable, on one line, and short enough for a table.
std::string cell_text(std::string_view text);

}  // namespace isorun::tools::harness
