#include "runtime/generation/generator.h"

#include <algorithm>
#include <cmath>

namespace isorun::runtime {
namespace {

/// How many tokens of prompts one run takes. More would need more memory, and be no faster. Beside a model that
/// `holds` little in weights and cache, the intermediate tensors of the longest chunk would be large.
int64_t chunk_tokens(const DeviceInfo& device, double holds) {
  constexpr double kLittle = 0x1p31;
  if (!device.target.has_workgroups() || device.software) return 512;
  return holds < kLittle ? 1024 : 2048;
}

void require_valid_sampling(const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    user_error("the temperature is {}, and must be finite and at least 0", sampling.temperature);
  if (sampling.top_k < 0) user_error("top_k is {}, and must be at least 0", sampling.top_k);
  if (std::isnan(sampling.top_p) || sampling.top_p <= 0 || sampling.top_p > 1)
    user_error("top_p is {}, and must be more than 0 and at most 1", sampling.top_p);
}

}  // namespace

Generator::Generator(Session& session, int64_t context)
    : session_(session), model_(session.module(), session.executable()), context_(model_.choose_context(context)) {
  // So that a context that is too long for the device is refused at once.
  state_.emplace(session_, model_, 1, context_);
}

Generator::~Generator() {
  try {
    if (!session_.is_lost_to_fork()) session_.wait();
  } catch (const std::exception&) {
    // Nobody is left to want the tokens of that run.
  }
}

void Generator::require_valid(const GenerationRequest& request) const {
  if (request.prompts.empty()) user_error("there must be at least one prompt");
  if (request.max_tokens < 0) user_error("max_tokens is {}, and must be at least 0", request.max_tokens);
  require_valid_sampling(request.sampling);
  for (const Tokens& prompt : request.prompts) {
    if (prompt.empty()) user_error("a prompt must have at least one token");
    if (std::ssize(prompt) >= context_) {
      user_error(
          "the prompt has {} tokens, which leave no room in a context of {}; shorten it, or ask for a longer context",
          prompt.size(), context_);
    }
    for (const int32_t token : prompt) {
      if (token < 0 || token >= model_.vocabulary)
        user_error("the prompt has the token {}, and the model's are 0 to {}", token, model_.vocabulary - 1);
    }
    if (!model_.can_pad && prompt.size() != request.prompts[0].size())
      user_error("the model has no inputs that tell of padding, so the prompts of a batch must have one length");
  }
}

/// A prompt's last token is always computed, for its logits.
std::vector<int32_t> Generator::reusable_lengths(const std::vector<Tokens>& prompts) const {
  std::vector<int32_t> lengths(prompts.size());
  const bool can_reuse = state_ && state_->lengths().size() == prompts.size() && sequences_.size() == prompts.size() &&
                         (model_.has_fixed_cache || prompts.size() == 1);
  for (size_t row = 0; can_reuse && row < prompts.size(); ++row) {
    const Tokens& prompt = prompts[row];
    const auto common = std::ranges::mismatch(prompt, sequences_[row].tokens).in1 - prompt.begin();
    lengths[row] = static_cast<int32_t>(std::min<int64_t>({common, std::ssize(prompt) - 1, state_->lengths()[row]}));
  }
  return lengths;
}

void Generator::start(GenerationRequest request) {
  require_valid(request);
  const std::vector<int32_t> lengths = reusable_lengths(request.prompts);
  sequences_.clear();
  runs_.clear();
  if (!state_ || state_->lengths().size() != lengths.size()) {
    session_.wait();
    state_.emplace(session_, model_, std::ssize(lengths), context_);
  }
  state_->restart(lengths, request.sampling);

  const size_t longest = std::ranges::max_element(request.prompts, {}, &Tokens::size)->size();
  for (Tokens& prompt : request.prompts) {
    // In a growing cache, padding takes up the context too.
    const auto taken = static_cast<int64_t>(model_.has_fixed_cache ? prompt.size() : longest);
    sequences_.push_back({std::move(prompt), std::min(request.max_tokens, context_ - taken)});
  }
  stop_tokens_ = std::move(request.stop_tokens).value_or(model_.stop_tokens);
  reused_tokens_ = 0;
  for (const int32_t length : lengths) reused_tokens_ += length;
  has_fed_prompts_ = false;
}

int64_t Generator::steps_left() const {
  return sequences_.empty() ? 0 : std::ranges::max_element(sequences_, {}, &Sequence::budget)->budget;
}

/// Shorter prompts start later, so that all end in the last chunk.
void Generator::feed_prompts(FunctionRef<void()> checkpoint) {
  const size_t batch = sequences_.size();
  const double holds = static_cast<double>(session_.weight_bytes()) + state_->cache_bytes();
  const int64_t most =
      std::max<int64_t>(chunk_tokens(session_.device()->info(), holds) / static_cast<int64_t>(batch), 1);
  const auto left = [&](size_t row) { return std::ssize(sequences_[row].tokens) - state_->lengths()[row]; };
  int64_t longest = 0;
  for (size_t row = 0; row < batch; ++row) longest = std::max<int64_t>(longest, left(row));
  while (longest > 0) {
    // A row's padding is written into the cache too, and must fit there.
    const int64_t size = std::min({most, longest, context_ - std::ranges::max(state_->lengths())});
    longest -= size;
    Tokens chunk(batch * size);
    std::vector<int32_t> counts(batch);
    for (size_t row = 0; row < batch; ++row) {
      counts[row] = static_cast<int32_t>(std::max<int64_t>(left(row) - longest, 0));
      std::copy_n(sequences_[row].tokens.data() + state_->lengths()[row], counts[row], chunk.data() + row * size);
    }
    DecoderState::Run run = state_->feed(chunk, counts, checkpoint);
    if (longest == 0) runs_.push_back(std::move(run));
    if (checkpoint) checkpoint();
  }
}

bool Generator::advance(std::span<int32_t> tokens, FunctionRef<void()> checkpoint) {
  if (!std::exchange(has_fed_prompts_, true)) feed_prompts(checkpoint);
  if (runs_.empty()) runs_.push_back(state_->step(checkpoint));
  // A run takes its token from the one before on the device, which so never waits for the host.
  if (runs_.back().completion && steps_left() > std::ssize(runs_)) runs_.push_back(state_->step(checkpoint));
  const Tokens chosen = state_->read(runs_.front());
  runs_.pop_front();

  bool has_any = false;
  for (size_t row = 0; row < sequences_.size(); ++row) {
    Sequence& sequence = sequences_[row];
    if (sequence.budget == 0) continue;
    sequence.tokens.push_back(chosen[row]);
    const bool stops = std::ranges::count(stop_tokens_, chosen[row]) != 0;
    sequence.budget = stops ? 0 : sequence.budget - 1;
    if (!stops) tokens[row] = chosen[row];
    has_any = has_any || !stops;
  }
  return has_any;
}

bool Generator::next(std::span<int32_t> tokens, FunctionRef<void()> checkpoint) {
  if (tokens.size() != sequences_.size())
    user_error("there is room for {} tokens, and {} sequences have been started", tokens.size(), sequences_.size());
  std::ranges::fill(tokens, kEnded);
  try {
    return steps_left() > 0 && advance(tokens, checkpoint);
  } catch (...) {
    for (Sequence& sequence : sequences_) sequence.budget = 0;
    throw;
  }
}

}  // namespace isorun::runtime
