#include "tools/harness/expectations/text_edits.h"

#include <algorithm>

#include "base/format.h"
#include "tools/harness/report/text.h"

namespace isorun::tools::harness {
namespace {

constexpr std::string_view kIndent = "  ";
constexpr std::string_view kBlanks = " \t";

size_t line_after(const std::string& text, size_t offset) {
  const size_t end = text.find('\n', offset);
  return end == std::string::npos ? text.size() : end + 1;
}

size_t offset_of(const std::string& text, TextPosition position) {
  size_t offset = 0;
  for (size_t line = 1; line < position.line; ++line) offset = line_after(text, offset);
  for (size_t column = 1; column < position.column && offset < text.size(); ++column) {
    for (++offset; offset < text.size() && (text[offset] & 0xc0) == 0x80;) ++offset;
  }
  return offset;
}

size_t skip_blanks(const std::string& text, size_t offset) {
  return std::min(text.find_first_not_of(kBlanks, offset), text.size());
}

std::string toml_string(const std::string& text) {
  const std::string shown = printable(text);
  if (shown.find('"') != std::string::npos && shown.find_first_of("'\n") == std::string::npos) return "'" + shown + "'";
  std::string result = "\"";
  for (const char letter : shown) {
    if (letter == '"' || letter == '\\' || letter == '\n') result += '\\';
    result += letter == '\n' ? 'n' : letter;
  }
  return result + "\"";
}

std::string one_or_list(const std::vector<std::string>& items) {
  return items.size() == 1 ? toml_string(items[0]) : "[" + join(items, ", ", toml_string) + "]";
}

std::string cases_text(const std::vector<std::string>& names) {
  if (names.size() == 1) return toml_string(names[0]);
  return "[\n" +
         join(names, "", [](const std::string& name) { return format("{}{},\n", kIndent, toml_string(name)); }) + "]";
}

/// Lines that hold only a comment stay.
void remove_entry(std::string& text, const Expectation& entry) {
  const size_t begin = offset_of(text, {entry.first_line, 1});
  size_t end = offset_of(text, {entry.last_line + 1, 1});
  std::string comments;
  for (size_t line = begin; line < end; line = line_after(text, line)) {
    if (text[skip_blanks(text, line)] == '#') comments += text.substr(line, line_after(text, line) - line);
  }
  const bool follows_gap = begin == 0 || std::string_view(text).substr(0, begin).ends_with("\n\n");
  if (comments.empty() && follows_gap && text[end] == '\n') ++end;
  text.replace(begin, end - begin, comments);
}

/// With its comma, and its whole line if it has that to itself.
void remove_item(std::string& text, size_t begin, size_t end) {
  size_t next = text.find_first_not_of(" \t\n", end);
  while (text[next] == '#') next = text.find_first_not_of(" \t\n", line_after(text, next));
  if (text[next] == ',') text.erase(next, 1);
  end = skip_blanks(text, end);
  const size_t line = text.rfind('\n', begin) + 1;
  if (skip_blanks(text, line) == begin && (text[end] == '\n' || text[end] == '#')) {
    text.erase(line, line_after(text, end) - line);
  } else {
    text.erase(begin, end - begin);
  }
}

}  // namespace

void replace_cases(std::string& text, const Expectation& entry, const Replacements& replacements) {
  if (std::ranges::all_of(replacements, &std::vector<std::string>::empty)) return remove_entry(text, entry);
  const bool is_list = text[offset_of(text, entry.cases_range.begin)] == '[';
  for (size_t i = entry.cases.size(); i-- > 0;) {
    const std::vector<std::string>& names = replacements[i];
    if (names == std::vector{entry.cases[i].text}) continue;
    const size_t begin = offset_of(text, entry.cases[i].range.begin);
    const size_t end = offset_of(text, entry.cases[i].range.end);
    if (names.empty()) {
      remove_item(text, begin, end);
    } else {
      text.replace(begin, end - begin,
                   is_list ? join(names, format(",\n{}", kIndent), toml_string) : cases_text(names));
    }
  }
}

void append_entry(std::string& text, const Expectation& entry) {
  while (!text.empty() && !text.ends_with("\n\n")) text += '\n';
  std::vector<std::string> names;
  for (const CasePattern& pattern : entry.cases) names.push_back(pattern.text);
  text += format("[[expect]]\ncases = {}\n", cases_text(names));
  const auto add = [&](std::string_view key, const std::vector<std::string>& items) {
    if (!items.empty() && !items[0].empty()) text += format("{} = {}\n", key, one_or_list(items));
  };
  add("engine", entry.conditions.engines);
  add("device", entry.conditions.devices);
  add("mode", entry.conditions.modes);
  add("vendor", entry.conditions.vendors);
  add("driver", entry.conditions.drivers);
  add("capability", entry.conditions.capabilities);
  std::vector<std::string> stages;
  for (const Stage stage : entry.stages) stages.emplace_back(to_string(stage));
  add("stage", stages);
  if (entry.policy != Policy::Strict) add("policy", {std::string(kPolicyNames[static_cast<size_t>(entry.policy)])});
  add("reason", {entry.tracking.reason});
  add("owner", {entry.tracking.owner});
  add("status", {entry.tracking.status});
  add("fix", {entry.tracking.fix});
}

}  // namespace isorun::tools::harness
