#include "tools/worker/generation_timer.h"

#include <algorithm>
#include <cstring>

#include "base/stopwatch.h"

namespace isorun::tools::worker {
namespace {

/// The first of the tokens is not timed.
int64_t context_for(const protocol::Generation& what) {
  if (what.batch < 1 || what.length < 1 || what.length > INT32_MAX / 2 / what.batch)
    user_error("a batch of {} prompts of {} tokens cannot be timed", what.batch, what.length);
  return what.length + protocol::kTimedTokens + 1;
}

}  // namespace

GenerationTimer::GenerationTimer(runtime::Session& session, const protocol::Generation& what)
    : what_(what), generator_(session, context_for(what)) {
  prompts_.assign(what.batch, runtime::Tokens(what.length));
  for (int64_t count = 0; runtime::Tokens & prompt : prompts_) {
    for (int32_t& token : prompt) token = static_cast<int32_t>(count++ % generator_.model().vocabulary);
  }
}

void GenerationTimer::start(std::vector<runtime::Tokens> prompts, int64_t max_tokens) {
  chosen_.resize(prompts.size());
  generator_.start({.prompts = std::move(prompts), .max_tokens = max_tokens, .stop_tokens = runtime::Tokens()});
  generator_.next(chosen_);
}

HostTensor GenerationTimer::logits_after(const HostTensor& tokens) {
  if (tokens.type != DType::I32 || tokens.shape.size() != 2 || tokens.shape[1] < 2)
    user_error("the tokens are {}, and must be i32[batch,length]", type_text(tokens.type, tokens.shape));
  for (const int64_t length : {tokens.shape[1] - 1, tokens.shape[1]}) {
    std::vector<runtime::Tokens> prompts(tokens.shape[0], runtime::Tokens(length));
    for (size_t row = 0; row < prompts.size(); ++row)
      std::memcpy(prompts[row].data(), tokens.bytes.data() + row * tokens.shape[1] * sizeof(int32_t),
                  length * sizeof(int32_t));
    start(std::move(prompts), 1);
  }
  return generator_.logits();
}

std::vector<double> GenerationTimer::time(double seconds) {
  std::vector<double> times;
  double total = 0;
  while (times.empty() || total < seconds) {
    if (what_.times_prompt) {
      // Another first token keeps the prompt from being found in the cache.
      for (runtime::Tokens& prompt : prompts_)
        prompt[0] = static_cast<int32_t>((prompt[0] + 1) % generator_.model().vocabulary);
      const Stopwatch stopwatch;
      start(prompts_, 1);
      total += times.emplace_back(stopwatch.seconds());
      continue;
    }
    start(prompts_, protocol::kTimedTokens + 1);
    for (int64_t step = 0; step < protocol::kTimedTokens && (times.empty() || total < seconds); ++step) {
      const Stopwatch stopwatch;
      generator_.next(chosen_);
      total += times.emplace_back(stopwatch.seconds());
    }
  }
  return times;
}

double GenerationTimer::token_bytes() const {
  const runtime::LanguageModel& model = generator_.model();
  return static_cast<double>(model.weight_bytes) +
         model.cache_bytes() * static_cast<double>(what_.batch * what_.length);
}

}  // namespace isorun::tools::worker
