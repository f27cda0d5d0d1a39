#pragma once

#include <map>

#include "compiler/ops/dimensions.h"

/// Operators that look elements up in tables known before the run.
namespace isorun::compiler::ops {

/// For each element of `x`, the place of the last of `keys` that equals it, or -1, as I32. The keys are elements of
/// x's type. NaN equals NaN.
Tensor find_keys(Builder& b, const Tensor& x, std::span<const Bits> keys);

/// What find_keys gives for each of `keys` itself.
template <typename Key>
std::vector<int32_t> last_places(const std::vector<Key>& keys) {
  std::map<Key, int32_t> last;
  for (int32_t i = 0; i < std::ssize(keys); ++i) last[keys[i]] = i;
  std::vector<int32_t> places;
  for (const Key& key : keys) places.push_back(last[key]);
  return places;
}

/// A sequence of tokens, which are not negative, and where it is counted.
struct NGram {
  std::vector<int32_t> tokens;
  int32_t column = 0;
};

/// How often each of `grams` occurs in each row of the I32 matrix `tokens`, as an I32 matrix of `columns` columns.
/// Between neighbours in an occurrence lie equally many other tokens, from none up to `most_skipped`.
Tensor count_ngrams(Builder& b, const Tensor& tokens, const std::vector<NGram>& grams, int64_t most_skipped,
                    int64_t columns);

/// A vector of `type`, whose elements are as wide as Element.
template <typename Element>
Tensor table_of(Builder& b, DType type, const std::vector<Element>& elements) {
  return b.constant(type, {elements.size()}, Bytes::copy_of(std::as_bytes(std::span(elements))));
}

}  // namespace isorun::compiler::ops
