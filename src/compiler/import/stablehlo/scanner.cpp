#include "compiler/import/stablehlo/scanner.h"

#include <algorithm>
#include <charconv>

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kMostShown = 24;
constexpr size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '$'; }
bool is_in_name(char c) { return is_in_word(c) || c == '-'; }
bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_visible(char c) { return c > ' ' && c <= '~'; }

}  // namespace

Scanner::Level::Level(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == kMaxNesting) {
    scanner.fail_at(scanner.offset(), format("this is nested more than {} deep", kMaxNesting));
  }
  ++scanner.depth_;
}

Scanner::Scanner(std::string_view text) : text_(text) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

size_t Scanner::offset() {
  for (;;) {
    while (next_ < text_.size() && is_space(text_[next_])) ++next_;
    if (!text_.substr(next_).starts_with("//")) return next_;
    next_ = std::min(text_.find('\n', next_), text_.size());
  }
}

Place Scanner::place_of(size_t offset) {
  if (offset < line_start_) {
    counted_ = line_start_ = 0;
    line_ = 1;
  }
  const std::string_view before = text_.substr(0, offset);
  for (size_t end = before.find('\n', counted_); end != kNone; end = before.find('\n', end + 1)) {
    ++line_;
    line_start_ = end + 1;
  }
  counted_ = offset;
  return {line_, static_cast<int64_t>(offset - line_start_) + 1};
}

bool Scanner::sees_word() { return is_letter(peek()); }

bool Scanner::accept(std::string_view symbol) {
  if (!sees(symbol)) return false;
  next_ += symbol.size();
  return true;
}

void Scanner::expect(std::string_view symbol) {
  if (!accept(symbol)) fail_expected(format("'{}'", symbol));
}

bool Scanner::accept_word(std::string_view word) {
  if (!sees(word)) return false;
  const size_t end = next_ + word.size();
  if (end < text_.size() && is_in_word(text_[end])) return false;
  next_ = end;
  return true;
}

void Scanner::expect_word(std::string_view word) {
  if (!accept_word(word)) fail_expected(format("'{}'", word));
}

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const size_t start = next_;
  while (next_ < text_.size() && belongs(text_[next_])) ++next_;
  return text_.substr(start, next_ - start);
}

std::string_view Scanner::word() {
  if (!sees_word()) fail_expected("a name");
  return take_while(is_in_word);
}

std::string_view Scanner::name_after(char sigil) {
  expect({&sigil, 1});
  const std::string_view name = take_while(is_in_name);
  if (name.empty()) fail_expected(format("a name after '{}'", sigil));
  return name;
}

std::string_view Scanner::number() {
  const size_t start = offset();
  if (touches('-') || touches('+')) ++next_;
  if (next_ == text_.size() || !is_digit(text_[next_])) fail_expected("a number");
  const std::string_view body = take_while(is_in_word);
  const bool awaits_exponent = !body.starts_with("0x") && (body.back() == 'e' || body.back() == 'E');
  if (awaits_exponent && (touches('-') || touches('+'))) {
    ++next_;
    take_while(is_digit);
  }
  return text_.substr(start, next_ - start);
}

int64_t Scanner::digits() {
  const size_t start = offset();
  const std::string_view text = take_while(is_digit);
  if (text.empty()) fail_expected("an integer");
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    fail_at(start, "this integer is too large");
  }
  return value;
}

int64_t Scanner::integer() { return accept("-") ? -digits() : digits(); }

std::string_view Scanner::raw_string() {
  const size_t start = offset();
  expect("\"");
  for (size_t end = text_.find('"', next_); end != kNone; end = text_.find('"', end + 1)) {
    const size_t backslashes = end - 1 - text_.find_last_not_of('\\', end - 1);
    if (backslashes % 2 != 0) continue;
    const std::string_view content = text_.substr(next_, end - next_);
    if (content.find('\n') != kNone) fail_at(start, "this string is not closed on its line");
    next_ = end + 1;
    return content;
  }
  fail_at(start, "the file ends inside this string; it may be cut off");
}

std::string Scanner::string() {
  const std::string_view raw = raw_string();
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    const std::string_view escape = raw[i] == '\\' ? raw.substr(i + 1, 2) : "";
    uint8_t code = 0;
    if (escape.empty()) {
      text += raw[i];
    } else if (std::from_chars(escape.data(), escape.data() + escape.size(), code, 16).ptr - escape.data() == 2) {
      text += static_cast<char>(code);
      i += 2;
    } else {
      text += escape[0] == 'n' ? '\n' : escape[0] == 't' ? '\t' : escape[0];
      ++i;
    }
  }
  return text;
}

void Scanner::list(std::string_view open, std::string_view close, FunctionRef<void()> item) {
  const Level level(*this);
  expect(open);
  if (accept(close)) return;
  do {
    item();
  } while (accept(","));
  if (!accept(close)) fail_expected(format("',' or '{}'", close));
}

int Scanner::skip_piece() {
  const char c = text_[next_];
  if (c == '"') {
    raw_string();
    return 0;
  }
  ++next_;
  if (c == '-' && touches('>')) ++next_;
  if (c == '(' || c == '[' || c == '{' || c == '<') return 1;
  return c == ')' || c == ']' || c == '}' || c == '>' ? -1 : 0;
}

void Scanner::skip_group() {
  const size_t start = offset();
  int64_t depth = 0;
  do {
    if (at_end()) fail_at(start, "the file ends before this bracket is closed; it may be cut off");
    depth += skip_piece();
  } while (depth > 0);
}

void Scanner::skip_line() {
  while (next_ < text_.size() && !touches('\n') && !touches('}') && !text_.substr(next_).starts_with("//")) {
    if (touches('(') || touches('[') || touches('{') || touches('<')) {
      skip_group();
    } else {
      skip_piece();
    }
  }
}

void Scanner::fail_at(size_t offset, std::string_view cause) {
  throw NodeError(format("{}: {}", to_string(place_of(offset)), cause));
}

void Scanner::fail_expected(std::string_view what) {
  const size_t start = offset();
  if (at_end()) fail_at(start, format("expected {}, but the file ends here; it may be cut off", what));
  const std::string_view found = take_while(is_visible).substr(0, kMostShown);
  if (found.empty()) {
    fail_at(start, format("expected {}, but found the byte 0x{:02X}", what, static_cast<uint8_t>(text_[start])));
  }
  fail_at(start, format("expected {}, but found '{}'{}", what, found, at_end() ? " at the end of the file" : ""));
}

}  // namespace isorun::compiler::import::stablehlo
