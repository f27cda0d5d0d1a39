#include "tools/cli/common/console.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/os/standard_streams.h"
#include "base/output_file.h"

namespace isorun::tools::cli {
namespace {

constexpr size_t kBarWidth = 24;
constexpr double kSecondsBeforeBar = 0.3;
constexpr double kSecondsBetweenBars = 0.05;
constexpr double kSecondsBetweenLines = 3;
constexpr const char* kEraseLine = "\r\x1b[K";

/// The number of characters in UTF-8 text.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    user_error("cannot write to standard output: {}", std::strerror(errno));
  }
}

void note(std::string_view line) { std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data()); }

void report(std::string_view text, std::string_view json, const std::string& json_path) {
  if (!json_path.empty() && json_path != "-") write_file(json_path, json);
  print(json_path == "-" ? json : text);
}

std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths.at(column), width_of(row[column]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (alignment[column] == 'r' ? padding + row[column] : row[column] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

Progress::Progress()
    : is_terminal_(os::standard_error_is_terminal()),
      next_update_(is_terminal_ ? kSecondsBeforeBar : kSecondsBetweenLines) {}

void Progress::update(std::string_view stage, size_t done, size_t total) {
  const double now = stopwatch_.seconds();
  if (now < next_update_) return;
  next_update_ = now + (is_terminal_ ? kSecondsBetweenBars : kSecondsBetweenLines);
  const std::string status = format("{} {}/{} ({:.0f} s)", stage, done, total, now);
  if (!is_terminal_) return note(status);
  const size_t filled = std::min(done, total) * kBarWidth / std::max<size_t>(total, 1);
  std::fputs(format("{}[{:{}}] {}", kEraseLine, std::string(filled, '#'), kBarWidth, status).c_str(), stderr);
  is_shown_ = true;
}

void Progress::clear() {
  if (std::exchange(is_shown_, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace isorun::tools::cli
