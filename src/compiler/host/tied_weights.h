#pragma once

#include "compiler/fusion/steps.h"
#include "compiler/host/tables.h"

namespace isorun::compiler::host {

/// Where a large table is both gathered from and packed for a product, as a tied embedding is, makes the gathers read
/// the packed copy, so that the module holds only that. The copies become values of `function`.
void share_tied_weights(tensor::Function& function, std::vector<fusion::Step>& steps, KernelTable& kernels);

}  // namespace isorun::compiler::host
