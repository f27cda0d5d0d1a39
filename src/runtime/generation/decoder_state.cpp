#include "runtime/generation/decoder_state.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "format/module/generation.h"
#include "runtime/session/slabs.h"

namespace isorun::runtime {
namespace {

using namespace module::generation;

template <typename Element>
HostTensor host_tensor(DType type, std::vector<int64_t> shape, std::span<const Element> elements) {
  return {type, std::move(shape), Bytes::copy_of(std::as_bytes(elements))};
}

HostTensor integers(std::span<const int32_t> elements) {
  return host_tensor(DType::I32, {std::ssize(elements)}, elements);
}

/// A list of one element, or of none.
template <typename Element>
HostTensor optional_setting(DType type, Element value, bool is_on) {
  return host_tensor(type, {is_on ? 1 : 0}, std::span<const Element>(&value, is_on ? 1 : 0));
}

std::vector<int64_t> cache_shape(const module::Port& port, int64_t batch, int64_t context) {
  return {batch, port.shape[1].size, context, port.shape[3].size};
}

}  // namespace

DecoderState::DecoderState(Session& session, const LanguageModel& model, int64_t batch, int64_t context)
    : session_(session), model_(model), batch_(batch), context_(context), lengths_(batch) {
  require_room();
  for (const module::Port& port : model.entry.inputs) inputs_.push_back({port.name});
  for (const int place : {kLengths, kRecent}) inputs_[place].is_donated = true;
  std::vector<Buffer*> buffers;
  const auto declare = [&](Tensor& tensor, DType type, std::vector<int64_t> shape) {
    const std::optional<size_t> bytes = tensor_bytes(type, shape);
    if (!bytes) device_error("a tensor of {} is too large", type_text(type, shape));
    tensor = DeviceTensor{type, std::move(shape), {.size = *bytes}, session.device()};
    if (*bytes != 0) buffers.push_back(&std::get<DeviceTensor>(tensor).buffer);
  };
  for (size_t place = kFirstCacheInput; place < inputs_.size(); ++place) {
    const module::Port& port = model.entry.inputs[place];
    declare(inputs_[place].tensor, port.type, cache_shape(port, batch, model.has_fixed_cache ? context : 0));
    inputs_[place].is_donated = true;
  }
  declare(chosen_, DType::I32, {batch, 1});
  declare(logits_, DType::F32, {batch, model.vocabulary});
  // The memory of an earlier state goes first.
  session.device()->finish_freeing();
  allocate_in_slabs(*session.device(), buffers);
  const size_t recent_bytes = static_cast<size_t>(batch * kRecentTokens) * sizeof(int32_t);
  const Buffer recent{lease(session.device()->allocate_mapped(recent_bytes)), 0, recent_bytes};
  inputs_[kRecent].tensor = DeviceTensor{DType::I32, {batch, kRecentTokens}, recent, session.device()};
  ones_ = session.to_device(integers(std::vector<int32_t>(batch, 1)));
}

double DecoderState::cache_bytes() const {
  return model_.cache_bytes() * static_cast<double>(batch_) * static_cast<double>(context_);
}

void DecoderState::require_room() const {
  const double bytes = cache_bytes();
  const DeviceInfo& device = session_.device()->info();
  const uint64_t memory = device.memory_bytes != 0 ? device.memory_bytes : SIZE_MAX / 2;
  const uint64_t free = memory - std::min<uint64_t>(session_.weight_bytes(), memory);
  if (!model_.has_fixed_cache || bytes <= static_cast<double>(free)) return;
  device_error("{} has {} beside the weights, and a cache of {} x {} tokens takes {}; use a shorter context{}",
               device.id, bytes_text(free), batch_, context_,
               bytes_text(static_cast<uint64_t>(std::min(bytes, 0x1p63))), batch_ > 1 ? " or fewer sequences" : "");
}

void DecoderState::shorten_growing_cache(int64_t length) {
  for (Input& input : std::span(inputs_).subspan(kFirstCacheInput)) {
    auto& tensor = std::get<DeviceTensor>(input.tensor);
    int64_t& held = tensor.shape[kContextAxis];
    if (length == 0) {
      tensor = {tensor.type, {batch_, tensor.shape[1], 0, tensor.shape[3]}, {}, tensor.device};
    } else if (length < held) {
      tensor.room = tensor.room.value_or(Room{kContextAxis, held});
      held = length;
      tensor = session_.make_dense(std::move(tensor));
    }
  }
}

void DecoderState::restart(std::vector<int32_t> lengths, const Sampling& sampling) {
  // Neighbouring seeds give unrelated draws, and this step keeps one call's sequences from being another's.
  constexpr uint64_t kSeedStep = 0x9e37'79b9'7f4a'7c15;
  std::ranges::fill(lengths_, 0);
  session_.wait();
  if (!model_.has_fixed_cache) shorten_growing_cache(lengths[0]);
  std::vector<uint64_t> seeds;
  for (uint64_t row = 0; row < lengths.size(); ++row) seeds.push_back(sampling.seed + row * kSeedStep);
  const auto set = [&](int place, const HostTensor& tensor) {
    inputs_[place].tensor = {};
    inputs_[place].tensor = session_.to_device(tensor);
  };
  const bool draws = sampling.temperature > 0 && sampling.top_k != 1;
  set(kLengths, integers(lengths));
  set(kSeeds, host_tensor<uint64_t>(DType::U32, {batch_, 2}, seeds));
  set(kTemperature, optional_setting(DType::F32, sampling.temperature, draws));
  set(kTopK,
      optional_setting(DType::I32, sampling.top_k, draws && sampling.top_k > 0 && sampling.top_k < model_.vocabulary));
  set(kTopP, optional_setting(DType::F32, sampling.top_p, draws && sampling.top_p < 1));
  lengths_ = std::move(lengths);
}

DecoderState::Run DecoderState::feed(std::span<const int32_t> tokens, std::span<const int32_t> counts,
                                     FunctionRef<void()> checkpoint) {
  inputs_[kTokens].tensor = host_tensor(DType::I32, {batch_, std::ssize(tokens) / batch_}, tokens);
  inputs_[kTokens].is_donated = false;
  inputs_[kCounts].tensor = integers(counts);
  return run(counts, checkpoint);
}

DecoderState::Run DecoderState::step(FunctionRef<void()> checkpoint) {
  inputs_[kTokens].tensor = chosen_;
  inputs_[kTokens].is_donated = true;
  inputs_[kCounts].tensor = ones_;
  return run(std::vector<int32_t>(batch_, 1), checkpoint);
}

DecoderState::Run DecoderState::run(std::span<const int32_t> counts, FunctionRef<void()> checkpoint) {
  const std::span<Input> cache = std::span(inputs_).subspan(kFirstCacheInput);
  std::vector<const Tensor*> destinations = {&chosen_, &inputs_[kLengths].tensor, &inputs_[kRecent].tensor, &logits_};
  for (const Input& part : cache) destinations.push_back(model_.has_fixed_cache ? &part.tensor : nullptr);
  std::vector<int32_t> lengths = lengths_;
  // A growing cache is lost if the run fails, whereas a fixed one is only written beyond the tokens that it holds.
  const auto give_up_cache = [&] {
    if (model_.has_fixed_cache) return;
    std::ranges::fill(lengths_, 0);
    for (Input& part : cache) std::get<DeviceTensor>(part.tensor).buffer = {};
  };
  std::vector<Tensor> outputs = session_.run(inputs_, {.entry = kEntry,
                                                       .outputs_on_device = true,
                                                       .checkpoint = checkpoint,
                                                       .destinations = destinations,
                                                       .on_start = give_up_cache,
                                                       .is_queued = true,
                                                       .saves_memory = model_.has_fixed_cache});
  for (size_t i = 0; !model_.has_fixed_cache && i < cache.size(); ++i) {
    cache[i].tensor = std::move(outputs[kFirstCacheOutput + i]);
    // The next run follows on the same queue, and need not wait here.
    std::get<DeviceTensor>(cache[i].tensor).writer = nullptr;
  }
  for (size_t row = 0; row < lengths.size(); ++row) lengths[row] += counts[row];
  lengths_ = lengths;
  return {std::get<DeviceTensor>(outputs[kNextTokens]).writer, std::move(lengths)};
}

std::vector<int32_t> DecoderState::read(const Run& run) {
  if (run.completion) run.completion->wait();
  const auto& recent = std::get<DeviceTensor>(inputs_[kRecent].tensor);
  const HostTensor table = recent.buffer.host() != nullptr ? host_view(recent) : session_.to_host(recent);
  std::vector<int32_t> tokens(batch_);
  for (size_t row = 0; row < tokens.size(); ++row) {
    const size_t place = row * kRecentTokens + run.lengths[row] % kRecentTokens;
    std::memcpy(&tokens[row], table.bytes.data() + place * sizeof(int32_t), sizeof(int32_t));
  }
  return tokens;
}

}  // namespace isorun::runtime
