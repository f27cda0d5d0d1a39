#pragma once

#include "compiler/ops/dimensions.h"

/// GGUF's quantised formats, in which a block of bytes holds a run of weights together with their scales.
namespace isorun::compiler::ops {

class BlockReader;

struct BlockFormat {
  /// In lower case, such as "q4_k".
  std::string_view name;
  int64_t elements = 0;
  int64_t bytes = 0;
  Expr (*decode)(const BlockReader& block, const Expr& place) = nullptr;

  /// Element `offset` of the blocks in `data`, a list of U8, as F32.
  Expr at(const Tensor& data, const Expr& offset) const;
};

/// Throws a UserError that lists the formats if none has that name.
const BlockFormat& find_block_format(std::string_view name);

/// The blocks in `data`, a list of U8, as a tensor of `shape`, whose rows are whole blocks.
Tensor dequantize_blocks(Builder& b, const Tensor& data, const BlockFormat& format, const Shape& shape, DType type);

}  // namespace isorun::compiler::ops
