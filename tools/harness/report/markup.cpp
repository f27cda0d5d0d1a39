#include "tools/harness/report/markup.h"

#include <span>

#include "base/format.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::harness {

std::string markdown_text(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~#$@!").find(letter) != std::string_view::npos) result += '\\';
    result += letter == '\n' ? ' ' : letter;
  }
  return result;
}

std::string markdown_table(const std::vector<Row>& rows, std::string_view alignment) {
  const auto line = [](const Row& row) { return "| " + join(row, " | ") + " |\n"; };
  Row rules(rows[0].size(), "---");
  for (size_t column = 0; column < alignment.size(); ++column) {
    if (alignment[column] == 'r') rules[column] += ':';
  }
  return line(rows[0]) + line(rules) + join(std::span(rows).subspan(1), "", line) + "\n";
}

std::string page_with_json(std::string page, std::string_view json) {
  constexpr std::string_view kPlaceholder = "RESULTS_GO_HERE";
  // With no "<" in it, the JSON cannot end its element.
  std::string data;
  for (const char letter : json) {
    const bool is_indentation = letter == ' ' && data.ends_with('\n');
    if (letter == '<') {
      data += "\\u003c";
    } else if (!is_indentation) {
      data += letter;
    }
  }
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), data);
}

}  // namespace isorun::tools::harness
