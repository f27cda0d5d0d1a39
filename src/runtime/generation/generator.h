#pragma once

#include <deque>

#include "runtime/generation/decoder_state.h"

namespace isorun::runtime {

using Tokens = std::vector<int32_t>;

struct GenerationRequest {
  std::vector<Tokens> prompts;
  /// For each sequence. One also ends when it fills the context.
  int64_t max_tokens = INT64_MAX;
  Sampling sampling;
  /// These end a sequence, and are not given out. Nothing stands for the model's own.
  std::optional<Tokens> stop_tokens;
};

/// Continues prompts with a language model, a token at a time. It keeps the cache of the last generation, and so
/// computes only that part of a prompt which is new. One thread may use it at a time.
class Generator {
 public:
  /// Stands for the token of a sequence that has ended.
  static constexpr int32_t kEnded = -1;

  /// `session` must outlive this, and nothing else may run it. `context` is the most tokens of one sequence, its prompt
  /// included, or 0 for the model's usual number.
  Generator(Session& session, int64_t context);
  Generator(const Generator&) = delete;
  ~Generator();

  const LanguageModel& model() const { return model_; }
  int64_t context() const { return context_; }
  /// F32 [batch, vocabulary], of the latest step, which is ahead of the tokens given unless those were the last.
  HostTensor logits() { return state_.value().logits(); }
  /// How many tokens of the present prompts were found in the cache.
  int64_t reused_tokens() const { return reused_tokens_; }

  /// Ends the generation before, and begins another. If `request` is refused, nothing changes.
  void start(GenerationRequest request);
  /// Gives the next token of each sequence, and whether any has one. `checkpoint` is as in RunOptions. A failure ends
  /// the generation.
  bool next(std::span<int32_t> tokens, FunctionRef<void()> checkpoint = {});

 private:
  struct Sequence {
    /// The prompt, and the tokens that have been read since.
    Tokens tokens;
    /// How many more it may have.
    int64_t budget = 0;
  };

  void require_valid(const GenerationRequest& request) const;
  std::vector<int32_t> reusable_lengths(const std::vector<Tokens>& prompts) const;
  int64_t steps_left() const;
  void feed_prompts(FunctionRef<void()> checkpoint);
  bool advance(std::span<int32_t> tokens, FunctionRef<void()> checkpoint);

  Session& session_;
  const LanguageModel model_;
  const int64_t context_;
  std::optional<DecoderState> state_;
  std::vector<Sequence> sequences_;
  Tokens stop_tokens_;
  int64_t reused_tokens_ = 0;
  bool has_fed_prompts_ = false;
  /// Those whose tokens have not been read.
  std::deque<DecoderState::Run> runs_;
};

}  // namespace isorun::runtime
