#include "runtime/drivers/sim/shadow.h"

#include "base/format.h"

namespace isorun::runtime {

size_t Shadow::touch(Access access, size_t first, size_t count, int thread, const Clock& clock) {
  size_t sound = 0;
  while (sound < count && touch(access, cells_[first + sound], static_cast<int16_t>(thread), clock)) ++sound;
  return sound;
}

void Shadow::arrive(size_t first, size_t count, const Clock& clock) {
  for (size_t i = first; i < first + count; ++i) {
    cells_[i].kind = Access::Write;
    cells_[i].written_at = clock.now;
  }
}

inline bool Shadow::touch(Access access, Cell& cell, int16_t thread, const Clock& clock) {
  const bool initialised = cell.written_at >= clock.group_start;
  if (initialised && cell.kind == Access::Copy) return refuse("an asynchronous copy to it has not been waited for");
  if (!initialised && (access == Access::Read || access == Access::Atomic)) return refuse("it is uninitialised");

  const bool contested = cell.written_at == clock.now && cell.writer != thread;
  const bool both_atomic = access == Access::Atomic && cell.kind == Access::Atomic;
  if (contested && !both_atomic && access != Access::Rewrite) return refuse("a race", cell.writer, "wrote");

  const bool read_by_other = cell.read_at == clock.now && cell.reader != thread;
  if (access == Access::Read) {
    cell.reader = read_by_other ? kSeveral : thread;
    cell.read_at = clock.now;
    return true;
  }
  if (read_by_other) return refuse("a race", cell.reader, "read");
  cell.writer = contested ? kSeveral : thread;
  cell.written_at = clock.now;
  cell.kind = access;
  return true;
}

bool Shadow::refuse(const char* fault, int other, const char* deed) {
  fault_ = fault;
  if (deed != nullptr) {
    fault_ += format(": {} {} it with no barrier in between",
                     other == kSeveral ? "other threads" : format("thread {}", other), deed);
  }
  return false;
}

}  // namespace isorun::runtime
