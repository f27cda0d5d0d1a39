#pragma once

#include "compiler/ops/dimensions.h"

/// Small unsigned integers as a stream of bits in words, from the low bits up.
namespace isorun::compiler::ops {

/// Each `size` neighbouring codes are the digits, lowest first, of one number, which takes as few bits as it can.
struct CodeGroups {
  int64_t radix = 2;
  int64_t size = 1;
};

/// From U8 codes along `axis` to words of `type`, U8 or U32.
Tensor pack_codes(Builder& b, const Tensor& codes, int axis, const CodeGroups& groups, DType type);
/// The reverse, for `count` codes.
Tensor unpack_codes(Builder& b, const Tensor& words, int axis, const CodeGroups& groups, const Expr& count);

}  // namespace isorun::compiler::ops
