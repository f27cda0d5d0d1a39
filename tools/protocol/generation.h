#pragma once

#include <cstdint>

namespace isorun::tools::protocol {

/// What is timed of a language model.
struct Generation {
  int64_t batch = 1;
  /// The tokens of each sequence's prompt.
  int64_t length = 0;
  /// Whether a call is the prompt, from an empty cache to its first token; otherwise it is one of the tokens after it.
  bool times_prompt = false;
};

/// How many tokens may follow a prompt before a worker goes back to its end.
inline constexpr int64_t kTimedTokens = 64;

}  // namespace isorun::tools::protocol
