#pragma once

#include "compiler/import/checkpoints/weights.h"
#include "compiler/import/generation/generate_entry.h"

namespace isorun::compiler::import::checkpoints {

/// The one definition of a decoder-only transformer. Its settings, and which weights it has, make it one family or
/// another. The residual stream, the norms and the softmax are F32.
class Decoder {
 public:
  /// Adds an origin for each part of the model.
  Decoder(const DecoderConfig& config, Weights& weights, const Options& options, std::vector<tensor::Origin>& origins);

  /// F32 [batch, sequence, vocabulary], for integer `tokens`, [batch, sequence], that start their texts.
  tensor::Tensor all_logits(tensor::Builder& b, const tensor::Tensor& tokens);

  /// Its cache has the keys and then the values of each layer.
  DecoderTraits traits() const;
  DecoderStepResult step(tensor::Builder& b, const DecoderStep& step);

 private:
  class Pass;

  const DecoderConfig& config_;
  Weights& weights_;
  std::vector<tensor::Origin>& origins_;
  std::map<std::string, int> origin_numbers_;
  bool is_for_gpus_;
  DType cache_type_ = DType::F16;
};

}  // namespace isorun::compiler::import::checkpoints
