#include "compiler/emit/common/reciprocal.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

namespace isorun::compiler::emit {
namespace {

TEST(Reciprocal, RoundsAsTheQuotientDoesNearEveryTie) {
  constexpr int kLargest = 300;
  std::mt19937 random(1);
  int found = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const float divisor = trial < 20 ? 0.25F * static_cast<float>(trial + 1)
                                     : std::exp2(std::uniform_real_distribution(-20.0F, 8.0F)(random));
    const std::optional<Reciprocal> reciprocal = reciprocal_for_rounding(divisor, kLargest);
    if (!reciprocal) continue;
    ++found;
    const auto product = [&](float x) { return std::nearbyint(std::fma(x, reciprocal->high, x * reciprocal->low)); };
    for (int whole = -kLargest; whole < kLargest; ++whole) {
      const auto tie = std::bit_cast<int32_t>((static_cast<float>(whole) + 0.5F) * divisor);
      for (int32_t bits = tie - 8; bits <= tie + 8; ++bits) {
        const auto x = std::bit_cast<float>(bits);
        ASSERT_EQ(product(x), std::nearbyint(x / divisor)) << x << " / " << divisor;
      }
    }
    EXPECT_EQ(product(-INFINITY), -INFINITY);
  }
  EXPECT_GE(found, 190);
}

TEST(Reciprocal, RefusesDivisorsThatAreNotOrdinary) {
  for (const float divisor : {0.0F, -1.0F, 1e-40F, INFINITY, NAN}) EXPECT_FALSE(reciprocal_for_rounding(divisor, 255));
}

}  // namespace
}  // namespace isorun::compiler::emit
