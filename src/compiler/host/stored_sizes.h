#pragma once

#include "compiler/fusion/steps.h"
#include "compiler/schedule/plan.h"

/// Lengths that differ from each run to the next, as a KV cache's does, reach kernels through memory. A driver that
/// records launches then replays the recording as it is.
namespace isorun::compiler::host {

enum class Sizes : uint8_t { AsArguments, InMemory };

/// The lengths and capacities of a function's growing inputs, the sizes that it reads back beside them, and all that
/// follows from those.
class ChangingSizes {
 public:
  /// There are none unless launches on `target` gain from this.
  ChangingSizes(const tensor::Function& function, const Target& target);

  bool affect(std::span<const Expr> exprs);
  bool affect(group::Group group);

 private:
  ExprSet changing_;
  ExprSet seen_;
};

/// Makes a launch read its number of groups and its arguments as I32 words, and gives those in order. The kernel takes
/// one more buffer, and as its only argument the place of its first word there. It may be launched with more groups
/// than it needs. Gives nothing, and changes nothing, for a launch that has other arguments or whose rounds differ.
Exprs read_sizes_from_memory(schedule::Launch& launch);

}  // namespace isorun::compiler::host
