#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// One trip of a vector loop.
struct VectorTrip {
  /// Depends on lane_axis(lanes).
  Expr position;
  int lanes = 1;
  /// Which lanes are inside the loop's extent.
  Expr valid;
};

/// The lanes of one register of 32-bit elements.
int natural_lanes(const Target& target);

/// Lanes for a loop over `extent`: up to `registers` registers' worth, dividing the extent if that is possible.
int choose_lanes(const Expr& extent, const Target& target, int registers);

/// Covers [0, extent) with whole vectors and then the rest: a shorter vector if its length is fixed, else a masked one.
void vector_loop(Writer& writer, const Expr& extent, int lanes, FunctionRef<void(const VectorTrip&)> body);

}  // namespace isorun::compiler::schedule
