#pragma once

#include "runtime/drivers/sim/shadow.h"
#include "runtime/drivers/vm/launch.h"

namespace isorun::runtime {

/// The memories of a group. Whatever a GPU would get wrong, or right only by luck, is a DeviceError.
class CheckedMemory {
 public:
  /// Elements that one thread accesses.
  struct Span {
    uint32_t memory;
    int thread;
    int64_t position;
    uint32_t count = 1;
  };

  explicit CheckedMemory(const Workspace& workspace) : workspace_(workspace) {}

  /// After the workspace is bound.
  void begin(const BytecodeLaunch& launch);
  void start_group(int64_t group);
  void pass_barrier() { ++clock_.now; }
  void pass_grid_wait(int thread) { early_[thread] = false; }

  /// Checks and records an access, and gives the address of the first element.
  std::byte* access(Access access, const Span& span);
  void write(const Span& span, const std::byte* elements);
  /// The address of the first element, of an access that only its bounds are checked of.
  std::byte* address(Access access, const Span& span) const {
    return workspace_.memory(span.memory).at(locate(access, span));
  }
  void check_alignment(const Span& span, int64_t elements) const;

  /// `elements`, at most 16 bytes, reach `span` when the thread waits for the batch.
  void start_copy(const Span& span, const std::byte* elements);
  void commit_copies(int thread) { ++copies_[thread].closed_batches; }
  void wait_for_copies(int thread, int64_t unfinished_batches);

  /// Throws, naming the kernel, the group and the thread.
  [[noreturn]] void fail(int thread, const std::string& fault) const;

 private:
  struct Copy {
    Span span;
    int64_t batch;
    std::array<std::byte, 16> elements;
  };

  struct Copies {
    std::vector<Copy> pending;
    int64_t closed_batches = 0;
  };

  const bytecode::Memory& declared(const Span& span) const { return launch_->kernel->program.memories[span.memory]; }
  /// The span's place in its memory, where Private memory has a part for each thread.
  int64_t locate(Access access, const Span& span) const;
  [[noreturn]] void refuse(const char* verb, const Span& span, const std::string& fault) const;

  const Workspace& workspace_;
  const BytecodeLaunch* launch_ = nullptr;
  bool starts_early_ = false;
  int64_t group_ = 0;
  Shadow::Clock clock_;
  /// By memory.
  std::vector<Shadow> shadows_;
  /// By thread.
  std::vector<bool> early_;
  std::vector<Copies> copies_;
};

}  // namespace isorun::runtime
