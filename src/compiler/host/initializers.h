#pragma once

#include "compiler/host/tables.h"

namespace isorun::compiler::host {

/// For each recipe over parameters that `weights` has gained, the host program that computes it at load, with a launch
/// of an ordinary kernel for each step of the recipe.
std::vector<module::Initializer> write_initializers(std::span<const tensor::Parameter> parameters, KernelTable& kernels,
                                                    WeightTable& weights);

}  // namespace isorun::compiler::host
