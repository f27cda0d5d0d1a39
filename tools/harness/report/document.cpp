#include "tools/harness/report/document.h"

#include <algorithm>
#include <span>

#include "base/format.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::harness {
namespace {

constexpr size_t kLongestCell = 200;
/// GitHub refuses a comment of more than 65,536 characters. The rest is for what is not folded.
constexpr size_t kMostFoldedBytes = 45'000;

std::string table_of(const Section& section, std::span<const Row> rows) {
  std::vector<Row> all = {section.headings};
  all.insert(all.end(), rows.begin(), rows.end());
  for (Row& row : all) {
    for (std::string& cell : row) cell = markdown_text(cell_text(cell));
  }
  return markdown_table(all, section.alignment);
}

/// Takes its length from `room`.
std::string folded(const Section& section, const std::string& summary, std::span<const Row> rows, size_t& room) {
  size_t count = rows.size();
  std::string table = table_of(section, rows);
  while (table.size() > room && count > 0) {
    count = count * room / table.size();
    table = table_of(section, rows.first(count));
  }
  room -= std::min(room, table.size());
  const std::string rest = count < rows.size() ? format("{} more are only in the JSON.\n\n", rows.size() - count) : "";
  return format("<details><summary>{}</summary>\n\n{}{}</details>\n\n", summary, count > 0 ? table : "", rest);
}

std::string section_markdown(const Section& section, size_t& room) {
  const std::span<const Row> rows = section.rows;
  if (rows.empty()) return "";
  if (section.top == 0) return folded(section, format("{} ({})", section.title, rows.size()), rows, room);
  if (rows.size() <= section.top)
    return format("### {} ({})\n\n{}", section.title, rows.size(), table_of(section, rows));
  return format("### {} (top {} of {})\n\n{}", section.title, section.top, rows.size(),
                table_of(section, rows.first(section.top))) +
         folded(section, format("{} more", rows.size() - section.top), rows.subspan(section.top), room);
}

}  // namespace

std::string to_markdown(const Document& document) {
  std::string text = format("## {}\n\n", markdown_text(document.title));
  for (const std::string& paragraph : document.paragraphs) text += markdown_text(paragraph) + "\n\n";
  for (const std::string& warning : document.warnings) text += format("> **Warning:** {}\n\n", markdown_text(warning));
  size_t room = kMostFoldedBytes;
  for (const Section& section : document.sections) text += section_markdown(section, room);
  return document.footnote.empty() ? text : text + format("<sub>{}</sub>\n", markdown_text(document.footnote));
}

std::string cell_text(std::string_view text) {
  std::string cell = printable(text);
  std::ranges::replace_if(cell, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  if (cell.size() <= kLongestCell) return cell;
  size_t end = kLongestCell;
  while ((cell[end] & 0xc0) == 0x80) --end;
  return cell.substr(0, end) + "...";
}

}  // namespace isorun::tools::harness
