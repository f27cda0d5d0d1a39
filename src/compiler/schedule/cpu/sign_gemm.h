#pragma once

#include "compiler/schedule/cpu/dot_scheme.h"

namespace isorun::compiler::schedule {

/// Adds the launch of an exact product of U8 rows and I8 weights of any size, by a dot product that needs small pairs.
void multiply_by_signs(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
