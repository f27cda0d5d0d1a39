#pragma once

#include "tools/protocol/value.h"

/// Models that must give the same answers as the one they are made from, by another path through a compiler.
namespace isorun::tools::harness::onnx {

/// The model with the tensors among `inputs` as initializers. They are taken out of `inputs`.
Bytes with_constant_inputs(const Bytes& model, protocol::Values& inputs);

/// The model with a name of its own in place of each size of its required inputs, and no sizes declared elsewhere.
Bytes with_symbolic_sizes(const Bytes& model);

}  // namespace isorun::tools::harness::onnx
