#pragma once

#include "compiler/interface/options.h"
#include "compiler/ir/tensor/ir.h"
#include "format/module/module.h"

namespace isorun::compiler {

/// False if ISORUN_OPTIMIZE is 0. Each node of Tensor IR is then a kernel of its own, with no rewrites, no fusion and
/// row-major tensors, which tells a fault of the optimiser from one of an operator or a backend.
bool optimizes();

/// The whole pipeline, from Tensor IR to a module whose weights are still to be produced.
module::Module compile(const tensor::Program& program, const std::vector<Target>& targets, const Options& options);

}  // namespace isorun::compiler
