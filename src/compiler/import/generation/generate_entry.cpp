#include "compiler/import/generation/generate_entry.h"

#include <algorithm>
#include <set>

#include "compiler/import/common/specializations.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/token_sampling.h"
#include "format/module/generation.h"

namespace isorun::compiler::import {
namespace {

namespace generation = module::generation;
using tensor::Builder;
using tensor::Position;
using tensor::Tensor;
using tensor::Tensors;

/// A size of a specialization: the only one that it serves, or a typical one.
struct Extent {
  int64_t size = 1;
  bool is_fixed = false;
};

struct StepSizes {
  Extent batch;
  Extent sequence;
};

constexpr StepSizes kOneToken = {.batch = {1, true}, .sequence = {1, true}};
constexpr StepSizes kTokenOfEachSequence = {.batch = {16}, .sequence = {1, true}};
constexpr StepSizes kPrompts = {.batch = {1}, .sequence = {512}};
constexpr Extent kContext = {4096};

Extent as_fixed_by(const Options& options, std::string_view dimension, Extent extent) {
  const auto found = std::ranges::find(options.dimensions, dimension, [](const auto& entry) { return entry.first; });
  if (found == options.dimensions.end()) return extent;
  if (found->second < 1 || found->second > INT32_MAX)
    user_error("the {} is {}, and must be from 1 to {}", dimension, found->second, INT32_MAX);
  return {found->second, true};
}

Tensor padded_at_start(Builder& b, const DecoderStep& step) {
  if (step.sequence() == 1) return step.tokens;
  return b.map(step.tokens.shape, [&](const Position& p) {
    const Expr place = p[1] - step.sequence() + cast(DType::Index, step.counts.at({p[0]}));
    return step.tokens.at({p[0], clamp(place, 0, step.sequence() - 1)});
  });
}

/// Writes the chosen tokens, and counts the run's tokens in, with one kernel. Gives the first three outputs.
Tensors advance(Builder& b, const DecoderStep& step, const Tensor& recent, const Tensor& chosen) {
  const Tensor column = step.sequence() == 1 ? step.tokens : ops::slice_axis(b, step.tokens, 1, {0, 1});
  return b.serial({column, step.lengths, recent}, {step.batch()}, {},
                  [&](const Tensors& state, const Position& p, const Position&) {
                    const Expr length = state[generation::kNextLengths].at(p) + step.counts.at(p);
                    const Expr slot = cast(DType::Index, length & (generation::kRecentTokens - 1));
                    return std::vector<tensor::Write>{{generation::kNextTokens, {p[0], 0}, chosen.at(p)},
                                                      {generation::kNextLengths, p, length},
                                                      {generation::kNextRecent, {p[0], slot}, chosen.at(p)}};
                  });
}

/// Says whether the specialization serves all inputs of its sizes.
bool add_specialization(tensor::Program& program, const Options& options, const DecoderTraits& traits,
                        const StepSizes& sizes, bool speculate, DecoderStepBuilder build) {
  tensor::Function function{std::string(generation::kEntry)};
  Builder b(function, speculate);
  const auto size = [&](const Extent& extent) {
    return extent.is_fixed ? Expr(extent.size) : b.input_size(extent.size);
  };
  const auto setting = [&](const char* name, DType type) { return b.input({name, {""}}, type, {b.input_size(1)}); };
  const bool is_fixed = traits.cache_kind == generation::kFixedCache;
  const Expr batch = size(as_fixed_by(options, "batch", sizes.batch));
  const Expr sequence = size(sizes.sequence);
  const Expr context = size(is_fixed ? as_fixed_by(options, "context", kContext) : kContext);
  const std::vector<std::string> cache_names = {"batch", "", is_fixed ? "context" : "", ""};

  DecoderStep step{.has_fixed_cache = is_fixed};
  step.tokens = b.input({"tokens", {"batch", "sequence"}}, DType::I32, {batch, sequence});
  step.lengths = b.input({"lengths", {"batch"}}, DType::I32, {batch});
  const Tensor recent = b.input({"recent", {"batch", ""}}, DType::I32, {batch, generation::kRecentTokens});
  step.counts = b.input({"counts", {"batch"}}, DType::I32, {batch});
  ops::TokenSampling sampling;
  sampling.seeds = b.input({"seeds", {"batch", ""}}, DType::U32, {batch, 2});
  sampling.temperature = setting("temperature", DType::F32);
  sampling.top_k = setting("top_k", DType::I32);
  sampling.top_p = setting("top_p", DType::F32);
  for (const CacheTensor& part : traits.cache)
    step.cache.push_back(b.input({part.name, cache_names}, part.type, {batch, part.heads, context, part.head_size}));
  b.check(ge(sequence, 1), "there must be at least one token");
  if (is_fixed) b.check(le(sequence, context), "{} tokens do not fit a context of {}", {sequence, context});
  if (is_fixed && traits.longest_context > 0)
    b.check(le(context, traits.longest_context), "a context of {} is more than the model's {}",
            {context, traits.longest_context});
  if (!is_fixed) step.tokens = padded_at_start(b, step);

  const DecoderStepResult result = build(b, step);
  b.set_origin(-1, "");
  const Tensor chosen = ops::sample_tokens(b, result.logits, sampling, [&](const Expr& sample) {
    return step.lengths.at({sample}) + step.counts.at({sample});
  });
  const Tensors state = advance(b, step, recent, chosen);
  b.output({"next_tokens", {"batch", ""}}, state[generation::kNextTokens]);
  b.output({"next_lengths", {"batch"}}, state[generation::kNextLengths]);
  b.output({"next_recent", {"batch", ""}}, state[generation::kNextRecent]);
  b.output({"logits", {"batch", ""}}, result.logits);
  for (size_t i = 0; i < traits.cache.size(); ++i)
    b.output({"next_" + traits.cache[i].name, cache_names}, result.cache[i]);
  const bool is_general = function.assumptions.empty();
  program.functions.push_back(std::move(function));
  return is_general;
}

}  // namespace

Expr DecoderStep::start(const Expr& sample) const {
  return cast(DType::Index, clamp(lengths.at({sample}), 0, cast(DType::I32, context() - sequence())));
}

Tensor DecoderStep::last_rows(Builder& b, const Tensor& x) const {
  if (x.shape[1] == 1) return x;
  return b.map(ops::replaced(x.shape, 1, 1), [&](const Position& p) {
    const Expr last = x.shape[1] - 1;
    const Expr counted = cast(DType::Index, clamp(counts.at({p[0]}) - 1, 0, cast(DType::I32, last)));
    return x.at({p[0], has_fixed_cache ? counted : last, p[2]});
  });
}

Tensor DecoderStep::at_positions(Builder& b, const Tensor& table) const {
  Tensor& rows = rows_of_tables[table.id];
  if (rows.defined()) return rows;
  b.check(le(context(), table.shape[0]), "a context of {} is more than the {} positions of a table",
          {context(), table.shape[0]});
  return rows = b.map({batch(), sequence(), table.shape[1]},
                      [&](const Position& p) { return table.at({start(p[0]) + p[1], p[2]}); });
}

Tensors DecoderStep::write(Builder& b, const Tensors& past, const Tensors& fresh) const {
  return b.serial(past, fresh[0].shape, {}, [&](const Tensors&, const Position& p, const Position&) {
    const Position row = ops::replaced(p, generation::kContextAxis, start(p[0]) + p[generation::kContextAxis]);
    std::vector<tensor::Write> writes;
    for (const Tensor& part : fresh) writes.push_back({static_cast<int>(writes.size()), row, part.at(p)});
    return writes;
  });
}

void add_generate_entry(tensor::Program& program, const Options& options, const DecoderTraits& traits,
                        DecoderStepBuilder build) {
  const auto add = [&](const StepSizes& sizes, bool speculate) {
    return add_specialization(program, options, traits, sizes, speculate, build);
  };
  try_add_specialization([&] { return add(kOneToken, true); });
  if (!as_fixed_by(options, "batch", {}).is_fixed)
    try_add_specialization([&] { return add(kTokenOfEachSequence, true); });
  add_specializations([&](bool speculate) { return add(kPrompts, speculate); });
  program.metadata.emplace_back(generation::kCacheKey, traits.cache_kind);
  for (const auto& [key, context] : {std::pair(generation::kUsualContextKey, traits.usual_context),
                                     std::pair(generation::kLongestContextKey, traits.longest_context)}) {
    if (context > 0) program.metadata.emplace_back(key, std::to_string(context));
  }
  const std::set distinct(traits.stop_tokens.begin(), traits.stop_tokens.end());
  program.metadata.emplace_back(generation::kWeightBytesKey, std::to_string(traits.weight_bytes));
  if (!distinct.empty()) program.metadata.emplace_back(generation::kStopTokensKey, join(distinct, ","));
}

}  // namespace isorun::compiler::import
