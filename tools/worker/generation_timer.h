#pragma once

#include "runtime/generation/generator.h"
#include "tools/protocol/generation.h"

namespace isorun::tools::worker {

/// Times a language model's prompts or tokens, through a generator as a user would.
class GenerationTimer {
 public:
  /// The session must outlive this.
  GenerationTimer(runtime::Session& session, const protocol::Generation& what);

  /// The logits after `tokens`, I32 [batch, length], of which the last go through the model in a step of their own.
  HostTensor logits_after(const HostTensor& tokens);
  /// The time of each call, of at least one, until `seconds` have passed.
  std::vector<double> time(double seconds);
  /// One reading of the weights that a token uses, and of the cache.
  double token_bytes() const;

 private:
  /// Starts the prompts, and waits for their first tokens.
  void start(std::vector<runtime::Tokens> prompts, int64_t max_tokens);

  protocol::Generation what_;
  runtime::Generator generator_;
  std::vector<runtime::Tokens> prompts_;
  runtime::Tokens chosen_;
};

}  // namespace isorun::tools::worker
