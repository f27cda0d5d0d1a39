#pragma once

#include "compiler/import/aten/context.h"
#include "compiler/ops/fourier.h"

/// Tensor IR has no complex type. An element of complex64 is an I64 that holds the bits of its two parts, as they lie
/// in memory, so the operators that only move elements need to know nothing of it.
namespace isorun::compiler::import::aten {

Expr pack_complex(const ops::Complex& parts);
ops::Complex unpack_complex(const Expr& element);

/// Between complex elements and F32 pairs along a last dimension.
Tensor to_pairs(Builder& b, const Tensor& x);
Tensor from_pairs(Builder& b, const Tensor& pairs);

/// Whether a node takes or gives a complex tensor.
bool has_complex_tensors(const Graph& graph, const Node& node);

}  // namespace isorun::compiler::import::aten
