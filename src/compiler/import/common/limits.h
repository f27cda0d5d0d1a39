#pragma once

#include "compiler/import/common/errors.h"

/// Inlining and duplicating can grow a small file without bound. These raise a LimitError in time.
namespace isorun::compiler::import {

/// Counts one level of recursion while it lives.
class Level {
 public:
  explicit Level(int& depth) : depth_(depth) {
    if (depth_ == kMaxDepth) {
      throw LimitError(isorun::format("functions and branches are recursive or nested more than {} deep", kMaxDepth));
    }
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  static constexpr int kMaxDepth = 128;

  int& depth_;
};

inline void count_lowered_node(int64_t& count) {
  constexpr int64_t kMaxLoweredNodes = 2'000'000;
  if (++count > kMaxLoweredNodes) {
    throw LimitError(isorun::format("the model is too large: it expands to more than {} nodes", kMaxLoweredNodes));
  }
}

}  // namespace isorun::compiler::import
