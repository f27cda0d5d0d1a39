#pragma once

#include <string>
#include <vector>

/// How text that comes from anywhere is put into Markdown and HTML, and stays text.
namespace isorun::tools::harness {

using Row = std::vector<std::string>;

/// On one line, and with nothing that Markdown or GitHub would take for markup.
std::string markdown_text(std::string_view text);

/// The first row has the headings, and the cells are Markdown already. A column with an 'r' in `alignment` is set to
/// the right.
std::string markdown_table(const std::vector<Row>& rows, std::string_view alignment = {});

/// `page` with `json` in place of RESULTS_GO_HERE, which is inside a script element. The page must only ever set text
/// from it.
std::string page_with_json(std::string page, std::string_view json);

}  // namespace isorun::tools::harness
