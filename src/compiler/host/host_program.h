#pragma once

#include "compiler/fusion/steps.h"
#include "compiler/host/tables.h"

namespace isorun::compiler::host {

/// Schedules the steps of a function, plans its memory, and writes the host program that runs them.
module::Function write_host_program(const tensor::Function& function, const std::vector<fusion::Step>& steps,
                                    KernelTable& kernels, WeightTable& weights);

}  // namespace isorun::compiler::host
