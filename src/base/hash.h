#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace isorun {

/// A 128-bit digest, wide enough to stand for the identity of what was hashed. It is the same on every machine.
struct Hash {
  uint64_t low = 0;
  uint64_t high = 0;

  auto operator<=>(const Hash&) const = default;
};

struct HashHasher {
  size_t operator()(const Hash& hash) const { return hash.low; }
};

Hash hash_bytes(std::span<const std::byte> bytes);
Hash hash_text(std::string_view text);

/// The digest of `first` followed by `second`.
Hash combine(const Hash& first, const Hash& second);
Hash combine(const Hash& first, uint64_t second);

/// 32 hexadecimal digits.
std::string to_string(const Hash& hash);

}  // namespace isorun
