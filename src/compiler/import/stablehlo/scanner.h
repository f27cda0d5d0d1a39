#pragma once

#include "base/function_ref.h"
#include "compiler/import/stablehlo/syntax.h"

namespace isorun::compiler::import::stablehlo {

/// Reads the tokens of MLIR text on demand, since what a token is depends on where it stands: `2x3xf32` is no number.
/// White space and comments before a token are passed over. Errors are NodeErrors that start with "LINE:COLUMN: ".
class Scanner {
 public:
  /// Counts one level of nesting while it lives.
  class Level {
   public:
    explicit Level(Scanner& scanner);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

  explicit Scanner(std::string_view text);

  /// Where the next token starts.
  size_t offset();
  void seek(size_t offset) { next_ = offset; }
  Place place_of(size_t offset);

  bool at_end() { return offset() == text_.size(); }
  /// The first character of the next token; 0 at the end.
  char peek() { return at_end() ? '\0' : text_[next_]; }
  bool sees(std::string_view symbol) { return text_.substr(offset()).starts_with(symbol); }
  /// Whether `c` follows the last token with no space between.
  bool touches(char c) const { return next_ < text_.size() && text_[next_] == c; }
  bool sees_word();

  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  bool accept_word(std::string_view word);
  void expect_word(std::string_view word);

  /// An identifier such as `stablehlo.add`.
  std::string_view word();
  /// What follows `sigil` in `%0`, `^bb0`, `#alias` or `!type`.
  std::string_view name_after(char sigil);
  /// The text of an integer or float, with its sign.
  std::string_view number();
  int64_t integer();
  /// Decimal digits alone, as in a shape.
  int64_t digits();
  /// What lies between the quotes, with its escapes as they are.
  std::string_view raw_string();
  std::string string();
  /// A word or a string.
  std::string key() { return peek() == '"' ? string() : std::string(word()); }

  /// Calls `item` for each of the items, separated by commas, between two symbols.
  void list(std::string_view open, std::string_view close, FunctionRef<void()> item);
  /// Passes over the bracket that comes next and all that it encloses.
  void skip_group();
  /// Passes over the rest of the line, and of any group that opens in it.
  void skip_line();

  [[noreturn]] void fail_at(size_t offset, std::string_view cause);
  /// "expected WHAT, but found ..."
  [[noreturn]] void fail_expected(std::string_view what);

 private:
  std::string_view take_while(bool (*belongs)(char));
  /// Passes over one character, or a whole string or arrow, and gives the change in the depth of brackets.
  int skip_piece();

  std::string_view text_;
  size_t next_ = 0;
  int depth_ = 0;
  // Places are asked for in order, so lines are counted once.
  size_t counted_ = 0;
  size_t line_start_ = 0;
  int64_t line_ = 1;
};

}  // namespace isorun::compiler::import::stablehlo
