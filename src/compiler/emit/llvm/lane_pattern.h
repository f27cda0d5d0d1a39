#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>
#include <vector>

namespace isorun::compiler::emit {

/// A vector of positions whose lane k is base + multiples[k] * scale + offsets[k], so that no address need pass through
/// a vector.
struct LanePattern {
  llvm::Value* base = nullptr;
  std::vector<int64_t> offsets;
  std::vector<int64_t> multiples;
  /// Null if all the multiples are 0.
  llvm::Value* scale = nullptr;

  /// The position `distance` past that of `lane`.
  llvm::Value* position(llvm::IRBuilder<>& ir, size_t lane, int64_t distance = 0) const;
};

/// A few runs of `width` elements that hold all the wanted lanes of a pattern. None reaches outside the elements
/// between two wanted lanes.
struct Cover {
  /// Starts `distance` past `lane`.
  struct Run {
    size_t lane = 0;
    int64_t distance = 0;
  };

  int width = 1;
  std::vector<Run> runs;
  /// For each lane, its place in the runs laid end to end; -1 if it is not wanted.
  llvm::SmallVector<int> picks;
};

/// None if the lanes lie so far apart that they are better loaded one by one.
std::optional<Cover> cover_lanes(const LanePattern& pattern, const std::vector<bool>& is_wanted);

/// The pattern of a vector that is made of scalars and constants by sums and products, if it has one.
std::optional<LanePattern> find_lane_pattern(llvm::IRBuilder<>& ir, llvm::Value* positions);

}  // namespace isorun::compiler::emit
