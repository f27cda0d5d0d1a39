#include "compiler/schedule/vector_loop.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

int natural_lanes(const Target& target) { return std::max(target.vector_bytes / 4, 1); }

int choose_lanes(const Expr& extent, const Target& target, int registers) {
  const int natural = natural_lanes(target);
  if (const auto fixed = extent.as_int(); fixed && *fixed <= natural) return std::max(static_cast<int>(*fixed), 1);
  const int64_t divisor = known_divisor(extent);
  // LLVM takes a vector apart wherever one whose length is no power of two lives across a branch.
  for (int count = registers; count > 0; count /= 2) {
    const int lanes = count * natural;
    if (divisor % lanes == 0) return lanes;
  }
  return registers > 1 && estimate(extent) >= int64_t{16} * natural ? 2 * natural : natural;
}

void vector_loop(Writer& writer, const Expr& extent, int lanes, FunctionRef<void(const VectorTrip&)> body) {
  const Expr whole = floor_div(extent, lanes);
  writer.loop(whole, [&](const Expr& i) { body({i * lanes + lane_axis(lanes), lanes, boolean(true)}); });
  if (known_divisor(extent) % lanes == 0) return;
  const Expr rest = floor_mod(extent, lanes);
  if (const auto fixed = rest.as_int()) {
    const int count = static_cast<int>(*fixed);
    body({whole * lanes + lane_axis(count), count, boolean(true)});
    return;
  }
  const Expr lane = lane_axis(lanes);
  writer.when(gt(rest, 0), [&] { body({whole * lanes + lane, lanes, lt(lane, rest)}); });
}

}  // namespace isorun::compiler::schedule
