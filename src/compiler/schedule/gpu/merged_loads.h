#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// Does `loads`, which contain no other loads, here and now, and gives a Variable for each. Elements that several of
/// them read are read once, and neighbours in memory by one aligned access, whichever lanes they go to. That serves the
/// taps of a window, an enlarged image and a transposed tile.
ExprMap load_merged(Writer& writer, const Exprs& loads);

}  // namespace isorun::compiler::schedule
