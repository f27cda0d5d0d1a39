#pragma once

#include "compiler/ops/dimensions.h"

/// Operators on strings. Those that only move or compare them run on the device; the others are host calls.
namespace isorun::compiler::ops {

/// A tensor of strings.
struct Text {
  /// U8, with one more, last, dimension: each string's bytes, then zeros.
  Tensor bytes;

  Shape shape() const { return {bytes.shape.begin(), bytes.shape.end() - 1}; }
  const Expr& width() const { return bytes.shape.back(); }
};

Text text_constant(Builder& b, const std::vector<int64_t>& shape, std::span<const std::string_view> strings);

/// Numbers strings, so that an operator that only moves elements can move the numbers in their place.
class TextPool {
 public:
  explicit TextPool(Builder& b);

  /// The number of each string, as I32. Number 0 is the empty string.
  Tensor add(const Text& text);
  Text strings(const Tensor& numbers) const;

 private:
  Builder& builder_;
  /// A row for each string.
  Tensor rows_;
};

/// With broadcasting.
Tensor text_equal(Builder& b, const Text& x, const Text& y);

// Host calls. docs/internals/module-format.md defines their functions.

/// With broadcasting.
Text text_concat(Builder& b, const Text& x, const Text& y);
/// As find_keys.
Tensor text_find(Builder& b, const Text& x, std::span<const std::string_view> keys);
/// Whether each whole string matches an RE2 pattern.
Tensor text_match(Builder& b, const Text& x, std::string_view pattern);

enum class CaseChange : uint8_t { Keep, Lower, Upper };

/// The vector of the strings that are no stop words, or of one empty string if all are.
Text text_normalize(Builder& b, const Text& x, CaseChange change, std::span<const std::string_view> stop_words,
                    bool is_case_sensitive);

/// The parts of each string along a new last dimension, and their number as I64. An empty delimiter stands for any run
/// of whitespace; a negative `most_splits` sets no limit.
std::pair<Text, Tensor> text_split(Builder& b, const Text& x, std::string_view delimiter, int64_t most_splits);

/// How to find the tokens of a string. With no patterns, each character is one.
struct Tokens {
  /// RE2 patterns: those of what lies between tokens, or else the one of a token.
  std::vector<std::string_view> patterns;
  bool are_separators = false;
  int64_t fewest_characters = 1;
  /// Whether the characters STX and ETX go around a string's tokens.
  bool is_marked = false;
  std::string_view padding;
};

/// The tokens of each string along a new last dimension.
Text text_tokenize(Builder& b, const Text& x, const Tokens& tokens);

Text text_from_numbers(Builder& b, const Tensor& x);
/// The numbers that the strings spell, in a type from which a cast to `wanted` loses nothing more.
Tensor text_to_numbers(Builder& b, const Text& x, DType wanted);

}  // namespace isorun::compiler::ops
