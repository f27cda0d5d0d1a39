#pragma once

#include "format/target/target.h"

namespace isorun {

/// The lanes of the result of the DotProduct that `target` has for factors of these types; 0 if it has none.
int dot_product_lanes(const Target& target, DType first, DType second, bool has_small_pairs = false);

}  // namespace isorun
