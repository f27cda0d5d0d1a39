#include "tools/cli/harness/document_text.h"

#include <algorithm>

#include "base/format.h"
#include "tools/cli/common/console.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::cli {

std::string document_text(const harness::Document& document) {
  std::string text;
  for (const harness::Section& section : document.sections) {
    if (section.rows.empty()) continue;
    std::vector<harness::Row> rows = {section.headings};
    rows.insert(rows.end(), section.rows.begin(), section.rows.end());
    for (harness::Row& row : rows) std::ranges::transform(row, row.begin(), harness::cell_text);
    text += format("{} ({})\n{}\n", section.title, section.rows.size(), table_text(rows, section.alignment));
  }
  for (const std::string& paragraph : document.paragraphs) text += paragraph + "\n";
  if (!document.footnote.empty()) text += document.footnote + "\n";
  for (const std::string& warning : document.warnings) text += format("Warning: {}\n", warning);
  return harness::printable(text + document.title + "\n");
}

}  // namespace isorun::tools::cli
