#include "compiler/schedule/gpu/team.h"

#include <algorithm>

#include "base/format.h"

namespace isorun::compiler::schedule {

Exprs TeamCombiner::combine(const Exprs& combiner, Exprs tuple) {
  const int reach = shuffle_reach(writer_);
  int joined = 1;
  for (; joined < size_ && joined * spacing_ < reach; joined *= 2) {
    const Exprs other = shuffle_xor(writer_, tuple, joined * spacing_);
    tuple = writer_.compute(combine_tuples(combiner, tuple, other));
  }
  if (joined == size_) return tuple;

  // Through shared memory, in rounds: each thread reads up to kFanIn partial results.
  constexpr int kFanIn = 16;
  const int threads = writer_.ir().kernel().threads;
  std::vector<int>& scratches = scratches_[join(tuple, " ", [](const Expr& e) { return to_string(e.type()); })];
  for (size_t i = scratches.size(); i < tuple.size(); ++i) {
    scratches.push_back(writer_.add_memory(kernel::Space::Shared, tuple[i].type(), int64_t{threads} * lanes_));
  }
  const auto address = [&](const Expr& thread) { return thread * lanes_ + lane_axis(lanes_); };
  while (joined < size_) {
    const int count = std::min(size_ / joined, kFanIn);
    const int distance = joined * spacing_;
    if (std::exchange(scratch_used_, true)) writer_.barrier();
    for (size_t i = 0; i < tuple.size(); ++i) writer_.store(scratches[i], address(writer_.thread_id()), tuple[i]);
    writer_.barrier();
    const Expr first = writer_.thread_id() - floor_mod(floor_div(writer_.thread_id(), distance), count) * distance;
    for (int part = 0; part < count; ++part) {
      Exprs other;
      for (const int scratch : scratches) other.push_back(writer_.load(scratch, address(first + part * distance)));
      tuple = writer_.compute(part == 0 ? other : combine_tuples(combiner, tuple, other));
    }
    joined *= count;
  }
  return tuple;
}

}  // namespace isorun::compiler::schedule
