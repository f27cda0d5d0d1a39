#include "compiler/import/checkpoints/decoder.h"

#include "compiler/import/checkpoints/products.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/experts.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"
#include "format/module/generation.h"

namespace isorun::compiler::import::checkpoints {

using tensor::Builder;
using tensor::Position;
using tensor::Shape;
using tensor::Tensor;
using tensor::Tensors;

/// Takes tokens through the model, in one function.
class Decoder::Pass {
 public:
  /// With a `step`, the tokens follow those in its cache, and only the last of each row gets logits.
  Pass(Decoder& decoder, Builder& b, const Tensor& tokens, const DecoderStep* step)
      : decoder_(decoder),
        config_(decoder.config_),
        weights_(decoder.weights_),
        b_(b),
        products_{b, decoder.is_for_gpus_},
        tokens_(tokens),
        step_(step) {}

  Tensor logits() {
    enter("token_embd", "Embedding");
    const Weight table = weights_.use(b_, "token_embd.weight", {-1, config_.width});
    Tensor x = embed(table);
    enter("rotary", "RotaryEmbedding");
    const Tensors angles[] = {cosines_and_sines(config_.rotary), cosines_and_sines(config_.window_rotary)};
    const bool has_window_angles = config_.window_rotary.frequencies != config_.rotary.frequencies;
    for (layer_ = 0; layer_ < config_.windows.size(); ++layer_) {
      Tensor mixed = attend(norm(x, name("attn_norm")), angles[has_window_angles && window() > 0 ? 1 : 0]);
      if (step_ != nullptr && layer_ + 1 == config_.windows.size()) {
        x = step_->last_rows(b_, x);
        mixed = step_->last_rows(b_, mixed);
      }
      x = add_to_stream(x, project(mixed, name("attn_output"), config_.width), name("post_attention_norm"));
      const Tensor normal = norm(x, name("ffn_norm"));
      x = add_to_stream(x, has(name("ffn_gate_inp")) ? consult_experts(normal) : feed_forward(normal),
                        name("post_ffw_norm"));
    }
    x = norm(x, "output_norm");
    if (has("output")) return ops::soft_cap(b_, project(x, "output", *table.shape[0].as_int()), config_.logit_cap);
    enter("output", "Linear");
    return ops::soft_cap(b_, products_.multiply(x, table), config_.logit_cap);
  }

  const Tensors& cache() const { return cache_; }

 private:
  std::string name(std::string_view part) const { return layer_name(layer_, part); }
  bool has(const std::string& part) const { return weights_.has(part + ".weight"); }
  int64_t window() const { return config_.windows[layer_]; }
  /// The position of a sample's first token.
  Expr start(const Expr& sample) const { return step_ != nullptr ? step_->start(sample) : 0; }

  /// Names the nodes that follow, for profiles and messages.
  void enter(const std::string& part, const char* kind) {
    const auto [entry, is_new] = decoder_.origin_numbers_.emplace(part, decoder_.origins_.size());
    if (is_new) decoder_.origins_.push_back({part, kind});
    b_.set_origin(entry->second, "");
  }

  Tensor embed(const Weight& table) {
    const Expr& vocabulary = table.shape[0];
    if (step_ == nullptr) ops::check_between(b_, tokens_, 0, vocabulary - 1, "token");
    return b_.map(ops::joined(tokens_.shape, {config_.width}), [&](const Position& p) {
      const Expr element = cast(DType::F32, table.at({ops::safe_index(tokens_.at({p[0], p[1]}), vocabulary), p[2]}));
      return config_.embedding_scale == 1 ? element : element * ops::like(element, config_.embedding_scale);
    });
  }

  /// Each is [batch or 1, sequence, pairs].
  Tensors cosines_and_sines(const Rotary& rotary) {
    const auto pairs = std::ssize(rotary.frequencies);
    std::vector<float> both = rotary.frequencies;
    both.insert(both.end(), rotary.long_frequencies.begin(), rotary.long_frequencies.end());
    const Tensor frequencies = b_.constant(DType::F32, {both.size()}, Bytes::copy_of(std::as_bytes(std::span(both))));
    // The keys in a cache cannot be turned again, so there its size decides, and not how much it holds.
    const Expr context = step_ != nullptr ? step_->context() : tokens_.shape[1];
    const Expr first = rotary.long_frequencies.empty() ? 0 : select(gt(context, rotary.short_context), pairs, 0);
    const auto table = [&](Expr (*function)(const Expr&)) {
      return b_.map({step_ != nullptr ? step_->batch() : 1, tokens_.shape[1], pairs}, [&](const Position& p) {
        const Expr value = function(cast(DType::F32, start(p[0]) + p[1]) * frequencies.at({first + p[2]}));
        return rotary.magnitude == 1 ? value : value * ops::like(value, rotary.magnitude);
      });
    };
    return {table(math::cos), table(math::sin)};
  }

  Tensor norm(const Tensor& x, const std::string& part) {
    enter(part, "RMSNorm");
    const Weight weight = weights_.use(b_, part + ".weight", {*x.shape.back().as_int()});
    const Tensor scale = b_.map(weight.shape, [&](const Position& p) {
      const Expr element = cast(DType::F32, weight.at(p));
      return config_.norm_offset == 0 ? element : element + ops::like(element, config_.norm_offset);
    });
    return ops::rms_norm(b_, x, {x.rank() - 1}, scale, config_.norm_epsilon).result;
  }

  Tensor norm_if_any(const Tensor& x, const std::string& part) { return has(part) ? norm(x, part) : x; }

  Tensor add_to_stream(const Tensor& stream, const Tensor& update, const std::string& norm_of_update) {
    return ops::binary(b_, stream, norm_if_any(update, norm_of_update), std::plus<Expr>());
  }

  /// A product's weight, less ".weight", and the number of its outputs.
  struct Projection {
    std::string part;
    int64_t outputs = 0;
  };

  int64_t rows_of(const std::string& part) const {
    const StoredWeight& weight = weights_.stored(part + ".weight");
    return weight.shape.empty() || weight.shape[0] == 0 ? 1 : weight.shape[0];
  }

  Tensor add_bias(const Tensor& sums, const Projection& projection) {
    if (!weights_.has(projection.part + ".bias")) return sums;
    const Weight bias = weights_.use(b_, projection.part + ".bias", {projection.outputs});
    return b_.map(sums.shape, [&](const Position& p) { return sums.at(p) + cast(DType::F32, bias.at({p.back()})); });
  }

  /// Neighbours whose weights are alike become one product. With `may_round`, its sums are as narrow as its inputs.
  Tensors project_each(const Tensor& x, std::span<const Projection> projections, bool may_round = false) {
    Tensors results;
    while (results.size() < projections.size()) {
      const std::span<const Projection> rest = projections.subspan(results.size());
      std::vector<std::string> names;
      std::vector<std::vector<int64_t>> shapes;
      for (const Projection& projection : rest) {
        if (!weights_.are_alike(rest[0].part + ".weight", projection.part + ".weight")) break;
        names.push_back(projection.part + ".weight");
        shapes.push_back({projection.outputs, *x.shape.back().as_int()});
      }
      const std::span<const Projection> joined = rest.first(names.size());
      enter(join(joined, "+", [](const Projection& each) { return each.part; }), "Linear");
      const Weight weight = weights_.use_joined(b_, names, shapes);
      Tensor sums = products_.multiply(x, weight);
      if (may_round && products_.rounds_inputs_of(weight)) sums = round_activations(b_, sums, DType::F16);
      for (int64_t first = 0; const Projection& projection : joined) {
        const Tensor own =
            joined.size() == 1 ? sums : ops::slice_axis(b_, sums, sums.rank() - 1, {first, projection.outputs});
        results.push_back(add_bias(ops::widen(b_, own), projection));
        first += projection.outputs;
      }
    }
    return results;
  }

  Tensor project(const Tensor& x, const std::string& part, int64_t outputs) {
    return project_each(x, {{{part, outputs}}})[0];
  }

  /// [batch, sequence, heads * head size]
  Tensor attend(const Tensor& x, const Tensors& angles) {
    const int64_t size = config_.head_size;
    const Projection projections[] = {{name("attn_q"), config_.heads * size},
                                      {name("attn_k"), config_.kv_heads * size},
                                      {name("attn_v"), config_.kv_heads * size}};
    Tensors qkv = project_each(x, projections);
    for (size_t i = 0; i < qkv.size(); ++i)
      qkv[i] = norm_if_any(ops::split_heads(b_, qkv[i], projections[i].outputs / size), projections[i].part + "_norm");
    enter(name("attention"), "Attention");
    const bool is_rounded =
        step_ != nullptr || (decoder_.is_for_gpus_ && weights_.stored(name("attn_k.weight")).type != DType::F32);
    const auto rounded = [&](const Tensor& part) {
      return is_rounded ? round_activations(b_, part, decoder_.cache_type_) : part;
    };
    const auto turned = [&](const Tensor& part) {
      return rounded(ops::rotate_pairs(b_, part, angles[0], angles[1], config_.interleaves_pairs));
    };
    const Tensors seen = remember({turned(qkv[1]), rounded(qkv[2])});
    Tensor scores = ops::attention_scores(b_, turned(qkv[0]), seen[0], config_.attention_scale);
    scores = ops::hide_scores(b_, ops::soft_cap(b_, scores, config_.attention_cap), [&](const Position& p) {
      const Expr own = start(p[0]) + p[2];
      return le(p[3], own) & (window() > 0 ? gt(p[3], own - window()) : boolean(true));
    });
    const auto is_filled = [&](const Position& p) { return lt(p[2], start(p[0]) + tokens_.shape[1]); };
    return ops::widen(
        b_, ops::merge_heads(b_, ops::mix_values(b_, ops::attention_weights(b_, scores), seen[1], is_filled)));
  }

  /// This layer's keys and values in the cache, with the `fresh` ones written into them.
  Tensors remember(const Tensors& fresh) {
    if (step_ == nullptr) return fresh;
    const Tensors written = step_->write(b_, {step_->cache[2 * layer_], step_->cache[2 * layer_ + 1]}, fresh);
    cache_.insert(cache_.end(), written.begin(), written.end());
    return written;
  }

  Tensor gated(const Tensor& gate, const Tensor& values) {
    return ops::binary(b_, gate, values, [&](const Expr& opening, const Expr& value) {
      switch (config_.activation) {
        case Activation::Gelu: return ops::gelu(opening) * value;
        case Activation::GeluTanh: return ops::gelu_tanh(opening) * value;
        case Activation::Silu: break;
      }
      return ops::swish(opening) * value;
    });
  }

  Tensor feed_forward(const Tensor& x) {
    const int64_t inner = rows_of(name("ffn_gate"));
    const Tensors both = project_each(x, {{{name("ffn_gate"), inner}, {name("ffn_up"), inner}}}, /*may_round=*/true);
    return project(gated(both[0], both[1]), name("ffn_down"), config_.width);
  }

  /// [experts, outputs, inputs], whether the file stacks the experts or not. `outputs` may be as for Weights::use.
  Weight stack_of(std::string_view part, int64_t experts, int64_t outputs, int64_t inputs) {
    if (has(name(part) + "_exps")) return weights_.use(b_, name(part) + "_exps.weight", {experts, outputs, inputs});
    if (outputs < 0) outputs = rows_of(name(part) + ".0");
    std::vector<std::string> names;
    for (int64_t expert = 0; expert < experts; ++expert)
      weights_.stored(names.emplace_back(format("{}.{}.weight", name(part), expert)));
    Weight stack = weights_.use_joined(b_, names, std::vector(names.size(), std::vector{outputs, inputs}));
    stack.shape = {experts, outputs, inputs};
    if (stack.format == nullptr) stack.data = ops::reshape(b_, stack.data, stack.shape);
    return stack;
  }

  Tensor consult_experts(const Tensor& given) {
    const Tensor x = ops::flatten(b_, given, 2);
    const int64_t experts = rows_of(name("ffn_gate_inp"));
    const Tensor affinities = project(x, name("ffn_gate_inp"), experts);
    if (config_.chosen_experts < 1 || config_.chosen_experts > experts)
      user_error("a token cannot take {} of {} experts", config_.chosen_experts, experts);
    enter(name("experts"), "MixtureOfExperts");
    const ops::Ranking best = ops::top_k(b_, affinities, 1, config_.chosen_experts, true);
    const Tensor shares = config_.normalizes_shares ? ops::softmax(b_, best.values, {1})
                                                    : ops::gather_elements(b_, ops::softmax(b_, affinities, {1}),
                                                                           best.places, 1, ops::Bounds::Unchecked);
    const auto product = [&](const Tensor& input, std::string_view part, int64_t outputs) {
      return products_.multiply_by_chosen(input, stack_of(part, experts, outputs, *input.shape.back().as_int()),
                                          best.places);
    };
    Tensors both;
    if (has(name("ffn_gate_up_exps"))) {
      const Tensor sums = product(x, "ffn_gate_up", -1);
      both = ops::split(b_, sums, 2, Exprs(2, floor_div(sums.shape[2], 2)));
    } else {
      both = {product(x, "ffn_gate", -1)};
      both.push_back(product(x, "ffn_up", *both[0].shape.back().as_int()));
    }
    const Tensor results = product(gated(both[0], both[1]), "ffn_down", config_.width);
    return ops::reshape(b_, ops::mix_experts(b_, results, shares), given.shape);
  }

  Decoder& decoder_;
  const DecoderConfig& config_;
  Weights& weights_;
  Builder& b_;
  const Products products_;
  const Tensor& tokens_;
  const DecoderStep* step_;
  size_t layer_ = 0;
  Tensors cache_;
};

Decoder::Decoder(const DecoderConfig& config, Weights& weights, const Options& options,
                 std::vector<tensor::Origin>& origins)
    : config_(config), weights_(weights), origins_(origins), is_for_gpus_(options.is_for_gpus) {
  const DType stored = weights.stored(layer_name(0, "attn_k.weight")).type;
  if (!is_for_gpus_ && (stored == DType::F32 || stored == DType::BF16)) cache_type_ = DType::F32;
  if (config.heads % config.kv_heads != 0)
    user_error("{} query heads cannot share {} key and value heads", config.heads, config.kv_heads);
}

Tensor Decoder::all_logits(Builder& b, const Tensor& tokens) {
  if (config_.limits_context) {
    b.check(le(tokens.shape[1], config_.context), "{} tokens are more than the model's context of {}",
            {tokens.shape[1], config_.context});
  }
  return Pass(*this, b, tokens, nullptr).logits();
}

DecoderTraits Decoder::traits() const {
  DecoderTraits traits{
      .cache_kind = module::generation::kFixedCache,
      .usual_context = config_.rotary.long_frequencies.empty() ? config_.context : config_.rotary.short_context,
      .longest_context = config_.limits_context ? config_.context : 0,
      .weight_bytes = weights_.bytes_for_token(),
      .stop_tokens = config_.stop_tokens};
  for (size_t layer = 0; layer < config_.windows.size(); ++layer) {
    for (const char* part : {"keys", "values"})
      traits.cache.push_back({format("{}.{}", part, layer), cache_type_, config_.kv_heads, config_.head_size});
  }
  return traits;
}

DecoderStepResult Decoder::step(Builder& b, const DecoderStep& step) {
  Pass pass(*this, b, step.tokens, &step);
  const Tensor logits = pass.logits();
  return {ops::reshape(b, logits, ops::erased(logits.shape, 1)), pass.cache()};
}

}  // namespace isorun::compiler::import::checkpoints
