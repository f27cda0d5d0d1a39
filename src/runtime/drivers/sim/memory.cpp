#include "runtime/drivers/sim/memory.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace isorun::runtime {
namespace {

using bytecode::Space;

constexpr uintptr_t kBufferAlignment = 64;

const char* verb_of(Access access) {
  return access == Access::Read ? "reads" : access == Access::Atomic ? "updates" : "writes";
}

}  // namespace

void CheckedMemory::begin(const BytecodeLaunch& launch) {
  launch_ = &launch;
  const bytecode::Program& program = launch.kernel->program;
  shadows_.resize(std::max(shadows_.size(), program.memories.size()));
  for (uint32_t i = 0; i < program.memories.size(); ++i) {
    const bytecode::Memory& memory = program.memories[i];
    if (memory.space != Space::Global) {
      shadows_[i].resize(memory.elements * (memory.space == Space::Private ? program.threads : 1));
    } else if (workspace_.memory(i).elements > 0 &&
               reinterpret_cast<uintptr_t>(workspace_.memory(i).start) % kBufferAlignment != 0) {
      device_error("sim: kernel {}: {} is not aligned to {} bytes", launch.kernel->name,
                   describe_memory(launch, workspace_, i), kBufferAlignment);
    }
  }
  starts_early_ = std::ranges::any_of(
      launch.kernel->steps, [](const Step& step) { return step.instruction.op == bytecode::Opcode::GridWait; });
  copies_.resize(program.threads);
}

void CheckedMemory::start_group(int64_t group) {
  group_ = group;
  clock_.group_start = ++clock_.now;
  early_.assign(copies_.size(), starts_early_);
  for (Copies& copies : copies_) copies.pending.clear();
}

int64_t CheckedMemory::locate(Access access, const Span& span) const {
  if (!workspace_.memory(span.memory).holds(span.position, span.count)) refuse(verb_of(access), span, "out of bounds");
  const bytecode::Memory& memory = declared(span);
  return span.position + (memory.space == Space::Private ? span.thread * memory.elements : 0);
}

std::byte* CheckedMemory::access(Access access, const Span& span) {
  const int64_t place = locate(access, span);
  if (declared(span).space != Space::Global) {
    Shadow& shadow = shadows_[span.memory];
    const size_t sound = shadow.touch(access, place, span.count, span.thread, clock_);
    if (sound < span.count) {
      refuse(verb_of(access), {span.memory, span.thread, span.position + static_cast<int64_t>(sound)}, shadow.fault());
    }
  } else if (early_[span.thread] && !declared(span).constant) {
    refuse(verb_of(access), span, "the thread has not passed its grid_wait, so an earlier launch may still be running");
  }
  return workspace_.memory(span.memory).at(place);
}

void CheckedMemory::write(const Span& span, const std::byte* elements) {
  const BoundMemory& memory = workspace_.memory(span.memory);
  const size_t bytes = size_t{span.count} * memory.element_bytes;
  const bool same = declared(span).space == Space::Shared &&
                    std::memcmp(memory.at(locate(Access::Write, span)), elements, bytes) == 0;
  std::memcpy(access(same ? Access::Rewrite : Access::Write, span), elements, bytes);
}

void CheckedMemory::check_alignment(const Span& span, int64_t elements) const {
  if ((span.position & (elements - 1)) != 0) refuse("accesses", span, format("not aligned to {} elements", elements));
}

void CheckedMemory::start_copy(const Span& span, const std::byte* elements) {
  access(Access::Copy, span);
  Copies& copies = copies_[span.thread];
  Copy& copy = copies.pending.emplace_back(Copy{span, copies.closed_batches});
  std::memcpy(copy.elements.data(), elements, size_t{span.count} * workspace_.memory(span.memory).element_bytes);
}

void CheckedMemory::wait_for_copies(int thread, int64_t unfinished_batches) {
  Copies& copies = copies_[thread];
  auto copy = copies.pending.begin();
  for (; copy != copies.pending.end() && copy->batch < copies.closed_batches - unfinished_batches; ++copy) {
    const Span& span = copy->span;
    const BoundMemory& memory = workspace_.memory(span.memory);
    std::memcpy(memory.at(span.position), copy->elements.data(), size_t{span.count} * memory.element_bytes);
    shadows_[span.memory].arrive(span.position, span.count, clock_);
  }
  copies.pending.erase(copies.pending.begin(), copy);
}

void CheckedMemory::fail(int thread, const std::string& fault) const {
  device_error("sim: kernel {}, group {}, thread {}: {}", launch_->kernel->name, group_, thread, fault);
}

void CheckedMemory::refuse(const char* verb, const Span& span, const std::string& fault) const {
  const std::string where = span.count == 1 ? format("position {}", span.position)
                                            : format("{} elements from position {}", span.count, span.position);
  fail(span.thread, format("{} {} of {}: {}", verb, where, describe_memory(*launch_, workspace_, span.memory), fault));
}

}  // namespace isorun::runtime
