#pragma once

#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// A large convolution on a matrix unit wants each pixel's channels side by side, in whole words. If those of `group`
/// are not, this adds a launch that copies them so, and gives the group that reads the copy. Otherwise it gives
/// `group`.
Contraction with_channels_last(Contraction group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
