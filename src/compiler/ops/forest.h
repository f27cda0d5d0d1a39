#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// Decision trees, whose nodes name each other by their places in one list.
struct Forest {
  /// How a feature can compare with a threshold. These combine as bits.
  enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kMissing = 8 };

  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  struct Node {
    bool is_leaf = true;
    std::vector<Vote> votes;
    int64_t feature = 0;
    double threshold = 0;
    /// The outcomes that lead to `yes`.
    int outcomes = 0;
    int64_t yes = 0;
    int64_t no = 0;
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 1;
};

enum class Tally : uint8_t { Mean, Sum, Min, Max };

/// [rows, targets]: the votes of the leaves that each row of `x`, a matrix of floats, reaches; 0 where there are none.
/// A mean is over the trees. The result has the compute type of `x`.
Tensor evaluate_forest(Builder& b, const Tensor& x, const Forest& forest, Tally tally);

}  // namespace isorun::compiler::ops
