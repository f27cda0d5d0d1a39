#pragma once

#include <optional>

#include "base/bytes.h"

/// A skeleton is an ONNX model whose large weights have no elements. In their place, a weight's doc_string is
/// "stripped MEAN DEVIATION [LEAST GREATEST]".
namespace isorun::tools::harness::onnx {

/// Throws a UserError if `model` is not ONNX, or keeps its weights in other files.
Bytes strip_weights(const Bytes& model);

/// The size that `model` has with its weights, about.
uint64_t filled_size(const Bytes& model);

/// The model with seeded weights, which are the same on every machine. Nothing if it is no skeleton.
std::optional<Bytes> fill_weights(const Bytes& model);

}  // namespace isorun::tools::harness::onnx
