#include "compiler/host/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::host {
namespace {

TEST(Arena, AChainTakesTwoSlots) {
  const Expr bytes = symbol(0, {0, kMaxExtent}, 8) * 256;
  std::vector<Lifetime> chain;
  for (size_t i = 0; i < 50; ++i) chain.push_back({bytes, i, i + 1});
  EXPECT_TRUE(plan_arena(chain).bytes == bytes * 2);
}

TEST(Arena, LiveBuffersNeverOverlapAtAnySize) {
  std::mt19937 random(3);
  const Expr n = symbol(0, {0, kMaxExtent}, 16);
  const Expr m = symbol(1, {0, kMaxExtent}, 1);
  for (int round = 0; round < 40; ++round) {
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < 20; ++i) {
      const Exprs sizes = {random() % 5000,      n * (random() % 300), n * n * (random() % 9) + 3,
                           m * (random() % 900), max(n - m, 0) * 8,    ceil_div(n, 3) * min(m, 7)};
      lifetimes.push_back({sizes[random() % sizes.size()], i / 2, i / 2 + random() % 4});
    }
    const Arena arena = plan_arena(lifetimes);
    for (const auto& [first, second] : {std::pair{0, 0}, {0, 900}, {1, 2}, {16, 1}, {1000, 0}, {40, 70}}) {
      const ExprMap sizes{{n, first}, {m, second}};
      const auto at = [&](const Expr& e) { return *substitute(e, sizes).as_int(); };
      for (size_t a = 0; a < lifetimes.size(); ++a) {
        const int64_t start = at(arena.offsets[a]);
        const int64_t end = start + at(lifetimes[a].bytes);
        ASSERT_EQ(start % 64, 0);
        ASSERT_LE(end, at(arena.bytes));
        for (size_t b = 0; b < a; ++b) {
          if (lifetimes[b].last < lifetimes[a].first) continue;
          ASSERT_TRUE(end <= at(arena.offsets[b]) || at(arena.offsets[b] + lifetimes[b].bytes) <= start);
        }
      }
    }
  }
}

TEST(Arena, EqualBuffersTakeNoMoreThanAreLiveAtOnce) {
  std::mt19937 random(5);
  const Expr bytes = symbol(0, {0, kMaxExtent}, 16) * 64;
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> lifetimes;
    int64_t most_live = 0;
    for (size_t step = 0; step < 30; step += random() % 3) {
      lifetimes.push_back({bytes, step, step + random() % 6});
      const auto is_live = [&](const Lifetime& lifetime) { return lifetime.last >= step; };
      most_live = std::max<int64_t>(most_live, std::ranges::count_if(lifetimes, is_live));
    }
    ASSERT_TRUE(plan_arena(lifetimes).bytes == bytes * most_live) << round;
  }
}

}  // namespace
}  // namespace isorun::compiler::host
