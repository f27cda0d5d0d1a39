#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace isorun::runtime {

enum class Access : uint8_t {
  Read,
  Write,
  /// A write of the value that is there already. Threads may race to store one value.
  Rewrite,
  Atomic,
  /// The start of an asynchronous copy, which owns the element until Shadow::arrive.
  Copy,
};

/// Remembers who last touched each element of a Shared or Private memory, to find races and reads of what was never
/// written. Two accesses are ordered only if they are one thread's or a barrier lies between them, so what it finds
/// does not depend on the order in which threads run.
class Shadow {
 public:
  /// Counts barriers and groups. It starts at 1 and never goes back.
  struct Clock {
    uint64_t now = 1;
    uint64_t group_start = 1;
  };

  void resize(size_t elements) { cells_.resize(elements); }

  /// Records an access to the elements from `first` on. Gives how many of the `count` were sound; `fault` says what was
  /// wrong with the next.
  size_t touch(Access access, size_t first, size_t count, int thread, const Clock& clock);
  void arrive(size_t first, size_t count, const Clock& clock);
  const std::string& fault() const { return fault_; }

 private:
  static constexpr int16_t kSeveral = -1;

  struct Cell {
    uint64_t written_at = 0;
    uint64_t read_at = 0;
    int16_t writer = 0;
    int16_t reader = 0;
    /// Of the last write.
    Access kind = Access::Write;
  };

  bool touch(Access access, Cell& cell, int16_t thread, const Clock& clock);
  bool refuse(const char* fault, int other = kSeveral, const char* deed = nullptr);

  std::vector<Cell> cells_;
  std::string fault_;
};

}  // namespace isorun::runtime
