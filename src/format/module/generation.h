#pragma once

#include <cstdint>
#include <string_view>

/// The entry point through which a language model generates tokens: what the compiler writes and a generator runs.
/// docs/internals/module-format.md describes it.
namespace isorun::module::generation {

inline constexpr std::string_view kEntry = "generate";

/// The inputs, in order. The cache's tensors come last.
enum Input : uint8_t { kTokens, kLengths, kRecent, kCounts, kSeeds, kTemperature, kTopK, kTopP, kFirstCacheInput };

/// The outputs. The first three and the cache's tensors are the next run's inputs, and are updated in place.
enum Output : uint8_t { kNextTokens, kNextLengths, kNextRecent, kLogits, kFirstCacheOutput };

/// The axis of a cache's tensors, [batch, heads, context, head size], that holds the tokens.
inline constexpr int kContextAxis = 2;

/// The columns of "recent". A run writes its token in column `next length % kRecentTokens`, where the host can read it
/// while later runs are at work.
inline constexpr int64_t kRecentTokens = 4;

// Keys of the module's metadata.

/// How the cache holds its tokens: one of the next three.
inline constexpr std::string_view kCacheKey = "generation.cache";
/// It has room for the whole context, and each sequence starts in its first row.
inline constexpr std::string_view kFixedCache = "fixed";
/// Each run lengthens it, and each sequence ends in its last row.
inline constexpr std::string_view kGrowingCache = "growing";
/// The same, for a model that cannot be told of padding, so that all its sequences have one length.
inline constexpr std::string_view kUnpaddedCache = "unpadded";

/// The context that the model suggests, and the most that it can take. Either may be missing.
inline constexpr std::string_view kUsualContextKey = "generation.usual_context";
inline constexpr std::string_view kLongestContextKey = "generation.longest_context";
/// The size of the weights that one token reads.
inline constexpr std::string_view kWeightBytesKey = "generation.weight_bytes";
/// The tokens that end a text, with commas between them.
inline constexpr std::string_view kStopTokensKey = "generation.stop_tokens";

}  // namespace isorun::module::generation
