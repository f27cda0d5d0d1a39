#include "runtime/session/fault_flags.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/fault_flag.h"

namespace isorun::runtime {
namespace {

/// Each flag is a buffer of its own, and starts where kernels expect one to.
constexpr size_t kFlagBytes = 64;

std::string culprit_text(int32_t value) {
  return format("{}{}", value, value == INT32_MAX ? " or more" : value == kNoFault + 1 ? " or less" : "");
}

}  // namespace

std::string fill_in(std::string message, std::span<const std::string> values) {
  size_t position = 0;
  for (const std::string& value : values) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    message.replace(position, 2, value);
  }
  return message;
}

FaultFlags::FaultFlags(const module::Executable& executable, Device& device, Queue& queue) {
  for (const module::Function& function : executable.functions) {
    for (const module::HostInstruction& instruction : function.body) {
      if (instruction.op == module::HostOp::Flag) flags_.resize(std::max<size_t>(flags_.size(), instruction.a[1] + 1));
    }
  }
  if (flags_.empty()) return;
  memory_ = device.allocate_mapped(flags_.size() * kFlagBytes);
  lower_all(&queue);
}

Buffer FaultFlags::watch(int32_t number, const std::string& message, std::span<const int64_t> shown) {
  Flag& flag = flags_[number];
  if (flag.message == nullptr) watched_.push_back(number);
  flag.message = &message;
  flag.shown.assign(shown.begin(), shown.end());
  return {memory_, number * kFlagBytes, sizeof(int32_t), Buffer::Owner::Session};
}

std::optional<std::string> FaultFlags::find_fault(Queue* queue) {
  if (watched_.empty()) return std::nullopt;
  std::vector<std::byte> copy(memory_->host() == nullptr ? memory_->size() : 0);
  if (!copy.empty()) queue->download({memory_.get(), 0, copy.size()}, copy);
  const std::byte* start = copy.empty() ? memory_->host() : copy.data();
  for (const int32_t number : watched_) {
    int32_t value = 0;
    std::memcpy(&value, start + number * kFlagBytes, sizeof value);
    if (value == kNoFault) continue;
    std::vector<std::string> values = {culprit_text(value)};
    for (const int64_t shown : flags_[number].shown) values.push_back(std::to_string(shown));
    return fill_in(*flags_[number].message, values);
  }
  stop_watching();
  return std::nullopt;
}

void FaultFlags::lower_all(Queue* queue) {
  stop_watching();
  if (memory_ == nullptr) return;
  const std::vector<int32_t> lowered(memory_->size() / sizeof(int32_t), kNoFault);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(lowered));
  if (memory_->host() != nullptr) {
    std::ranges::copy(bytes, memory_->host());
    return;
  }
  queue->upload(bytes, {memory_.get(), 0, bytes.size()});
  queue->wait();
}

void FaultFlags::stop_watching() {
  for (const int32_t number : watched_) flags_[number].message = nullptr;
  watched_.clear();
}

}  // namespace isorun::runtime
