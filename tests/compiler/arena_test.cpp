#include "compiler/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "expr/rewrite.h"

namespace isorun::compiler {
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
  for (int round = 0; round < 40; ++round) {
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < 20; ++i) {
      const Exprs sizes = {random() % 5000, n * (random() % 300), n * n * (random() % 9) + 3};
      lifetimes.push_back({sizes[random() % 3], i / 2, i / 2 + random() % 4});
    }
    const Arena arena = plan_arena(lifetimes);
    for (const int size : {0, 1, 16, 1000}) {
      const auto at = [&](const Expr& e) { return *substitute(e, {{n, size}}).as_int(); };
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

}  // namespace
}  // namespace isorun::compiler
