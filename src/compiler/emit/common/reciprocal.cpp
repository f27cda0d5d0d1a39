#include "compiler/emit/common/reciprocal.h"

#include <cmath>

namespace isorun::compiler::emit {

std::optional<Reciprocal> reciprocal_for_rounding(float divisor, int largest) {
  if (!(divisor > 1e-15F && divisor < 1e15F)) return std::nullopt;
  // Both parts are positive, so that an infinite x stays so, and the result never falls as x rises.
  const double exact = 1.0 / divisor;
  auto high = static_cast<float>(exact);
  if (high >= exact) high = std::nextafter(high, 0.0F);
  const auto low = static_cast<float>(exact - high);

  // So the two agree everywhere if they do on both sides of each step.
  const auto wanted = [&](float x) { return std::nearbyint(x / divisor); };
  const auto found = [&](float x) { return std::nearbyint(std::fma(x, high, x * low)); };
  for (int whole = 0; whole <= largest; ++whole) {
    const auto below = static_cast<float>(whole);
    float x = (below + 0.5F) * divisor;
    while (wanted(x) > below) x = std::nextafter(x, 0.0F);
    while (wanted(std::nextafter(x, INFINITY)) == below) x = std::nextafter(x, INFINITY);
    if (found(x) != below || found(std::nextafter(x, INFINITY)) != below + 1) return std::nullopt;
  }
  return Reciprocal{high, low};
}

}  // namespace isorun::compiler::emit
