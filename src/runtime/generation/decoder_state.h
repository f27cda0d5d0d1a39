#pragma once

#include "runtime/generation/language_model.h"
#include "runtime/session/session.h"

namespace isorun::runtime {

struct Sampling {
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// 0 for no limit.
  int32_t top_k = 0;
  float top_p = 1;
  uint64_t seed = 0;
};

/// The tensors that a language model keeps on its device for a batch of sequences, and the runs that update them. They
/// stay where they are, so that each step of decoding is the same batch of launches with the same arguments.
class DecoderState {
 public:
  /// A run that may still be at work. Its tokens can be read until two more have been started.
  struct Run {
    /// Null once it is known to have ended.
    std::shared_ptr<Completion> completion;
    /// The tokens in the cache after it, for each sequence.
    std::vector<int32_t> lengths;
  };

  /// `session` and `model` must outlive this. Throws a DeviceError if the cache does not fit the device.
  DecoderState(Session& session, const LanguageModel& model, int64_t batch, int64_t context);

  /// How many tokens the cache holds of each sequence, once the runs so far have ended.
  const std::vector<int32_t>& lengths() const { return lengths_; }

  /// What the cache takes when it is full.
  double cache_bytes() const;

  /// Forgets all but the first `lengths` tokens of each sequence. A growing cache can only keep those of a single one.
  void restart(std::vector<int32_t> lengths, const Sampling& sampling);
  /// Appends the first `counts` of each row of `tokens`, [batch, sequence], and chooses the next.
  Run feed(std::span<const int32_t> tokens, std::span<const int32_t> counts, FunctionRef<void()> checkpoint);
  /// Appends the tokens that the last run chose, and chooses the next.
  Run step(FunctionRef<void()> checkpoint);
  /// Waits for `run`, and gives the token that it chose for each sequence.
  std::vector<int32_t> read(const Run& run);
  /// F32 [batch, vocabulary], of the latest run.
  HostTensor logits() { return session_.to_host(std::get<DeviceTensor>(logits_)); }

 private:
  void require_room() const;
  void shorten_growing_cache(int64_t length);
  Run run(std::span<const int32_t> counts, FunctionRef<void()> checkpoint);

  Session& session_;
  const LanguageModel& model_;
  int64_t batch_;
  int64_t context_;
  std::vector<int32_t> lengths_;
  /// In the order of the entry point's ports.
  std::vector<Input> inputs_;
  Tensor chosen_;
  Tensor ones_;
  Tensor logits_;
};

}  // namespace isorun::runtime
