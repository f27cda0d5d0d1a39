#pragma once

#include <deque>

#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Makes one node and a Split of the MatMul or MatMulNBits nodes of the main graph that multiply one input by stored
/// weights of one kind, as those for a decoder's queries, keys and values do. The nodes must be sorted, and stay so.
/// The graph's new names lie in `names`.
void join_products(Model& model, std::deque<std::string>& names);

}  // namespace isorun::compiler::import::onnx
