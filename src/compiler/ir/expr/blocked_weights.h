#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// Weights that are (level - zero) * scale + offset. The level comes from a code of at most 8 bits, and the other three
/// change only from one block of neighbours along the sum to the next. This covers GGUF's formats, MatMulNBits and
/// DequantizeLinear, whatever arithmetic takes their fields out of the bytes.
struct BlockedWeights {
  /// An I32 from 0 below 2^bits.
  Expr code;
  int bits = 0;
  /// What each code stands for. If there are none, it stands for itself.
  std::vector<float> levels;
  /// All F32. `offset` may be undefined.
  Expr zero;
  Expr scale;
  Expr offset;
  /// Whether `zero` is a whole number that a code could nearly have, so that F16 holds each difference exactly.
  bool has_whole_zero = true;
  int64_t block = 0;
};

/// Kernels for GPUs take blocks that are multiples of this.
inline constexpr int64_t kLeastGpuBlock = 16;

/// Takes apart a float `element`, whose sum runs along the Axis `step` of fixed extent. Blocks are multiples of
/// `least_block`, or the whole sum. A last rounding to 16 bits is left out.
std::optional<BlockedWeights> match_blocked_weights(const Expr& element, const Expr& step, int64_t least_block);

/// The longest aligned runs along `step` within which `e` does not change, up to the whole extent.
int64_t block_length(const Expr& e, const Expr& step);

/// The values of an integer that is made of narrow loads and bit fields, if they are at most 256.
std::optional<Interval> byte_range(const Expr& e);

}  // namespace isorun::compiler
