#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/format.h"

namespace isorun {

Hash hash_bytes(std::span<const std::byte> bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return {digest.low64, digest.high64};
}

Hash hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

Hash combine(const Hash& first, const Hash& second) {
  const uint64_t words[] = {first.low, first.high, second.low, second.high};
  return hash_bytes(std::as_bytes(std::span(words)));
}

Hash combine(const Hash& first, uint64_t second) { return combine(first, Hash{second, 0}); }

std::string to_string(const Hash& hash) { return format("{:016x}{:016x}", hash.high, hash.low); }

}  // namespace isorun
