#pragma once

#include "compiler/import/aten/context.h"
#include "compiler/ops/fourier.h"

/// A complex tensor is held as I64.
namespace isorun::compiler::import::aten {

using ops::unpack_complex;
inline Expr pack_complex(const ops::Complex& parts) { return ops::pack_complex(DType::I64, parts); }

/// Between complex elements and F32 pairs along a last dimension.
Tensor to_pairs(Builder& b, const Tensor& x);
Tensor from_pairs(Builder& b, const Tensor& pairs);

/// Whether a node takes or gives a complex tensor.
bool has_complex_tensors(const Graph& graph, const Node& node);

}  // namespace isorun::compiler::import::aten
