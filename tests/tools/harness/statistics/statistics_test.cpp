#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tools/harness/statistics/change_points.h"
#include "tools/harness/statistics/rank_test.h"
#include "tools/harness/statistics/verdicts.h"

namespace isorun::tools::harness {
namespace {

using Values = std::vector<double>;

/// The time that a program of 1 s takes on a shared machine. The same with every standard library.
class Machine {
 public:
  /// Each is a deviation of the time's logarithm: of one run, and of the wandering of the machine's speed.
  Machine(double jitter, double drift) : jitter_(jitter), drift_(drift) {}

  double run() {
    constexpr double kMemory = 0.99;
    load_ = kMemory * load_ + std::sqrt(1 - kMemory * kMemory) * drift_ * normal();
    // One run in twenty meets a busy neighbour. That has a Pareto tail, with no finite variance.
    const double stall = uniform() < 0.05 ? std::pow(uniform(), -0.5) : 1;
    return std::exp(load_ + jitter_ * normal()) * stall;
  }

  /// `count` benchmarks, of which the first has become `factor` times as slow. The builds take turns to go first.
  std::vector<TimesToCompare> report(size_t count, size_t runs, double factor, bool is_paired) {
    std::vector<TimesToCompare> all(count, {.is_paired = is_paired});
    for (TimesToCompare& times : all) {
      for (size_t i = 0; i < runs; ++i) {
        (i % 2 == 0 ? times.before : times.after).push_back(run());
        (i % 2 == 0 ? times.after : times.before).push_back(run());
      }
    }
    for (double& time : all[0].after) time *= factor;
    return all;
  }

  Values series(size_t length) {
    Values times(length);
    for (double& time : times) time = run();
    return times;
  }

 private:
  double uniform() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (static_cast<double>(state_ >> 11) + 0.5) / 0x1p53;
  }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  double jitter_;
  double drift_;
  double load_ = 0;
  uint64_t state_ = 1;
};

bool is_alarm(const Judgement& judgement) { return judgement.verdict <= Verdict::Improvement; }

Values counting(size_t count, double first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(RankTest, RankSumAgreesWithCountingEveryOrder) {
  constexpr unsigned kValues = 9;
  std::vector<std::pair<int, double>> orders;
  for (unsigned mask = 0; mask < 1U << kValues; ++mask) {
    if (std::popcount(mask) != 4) continue;
    Values before;
    Values after;
    for (unsigned value = 0; value < kValues; ++value) ((mask >> value & 1) != 0 ? before : after).push_back(value);
    const double sum = std::accumulate(before.begin(), before.end(), 0.0);
    orders.emplace_back(std::abs(static_cast<int>(sum) - 16), rank_sum_test(before, after).p_value);
  }
  for (const auto& order : orders) {
    const auto as_far = std::ranges::count_if(orders, [&](const auto& other) { return other.first >= order.first; });
    EXPECT_NEAR(order.second, static_cast<double>(as_far) / 126, 1e-12);
  }
}

TEST(RankTest, SignedRankAgreesWithCountingEverySigning) {
  std::vector<std::pair<double, double>> signings;
  for (unsigned mask = 0; mask < 128; ++mask) {
    Values differences = counting(7, 1);
    for (unsigned i = 0; i < 7; ++i) differences[i] *= (mask >> i & 1) != 0 ? -1 : 1;
    signings.emplace_back(std::abs(std::accumulate(differences.begin(), differences.end(), 0.0)),
                          signed_rank_test(differences).p_value);
  }
  for (const auto& signing : signings) {
    const auto as_far =
        std::ranges::count_if(signings, [&](const auto& other) { return other.first >= signing.first; });
    EXPECT_NEAR(signing.second, static_cast<double>(as_far) / 128, 1e-12);
  }
}

TEST(RankTest, TiesAreNoEvidence) {
  EXPECT_EQ(signed_rank_test(Values(30, 0)).p_value, 1);
  EXPECT_EQ(rank_sum_test(Values(30, 2), Values(30, 2)).p_value, 1);
}

TEST(RankTest, LargeSamplesCarryOnFromTheExactOnes) {
  EXPECT_NEAR(signed_rank_test(counting(100, -43.25)).p_value, signed_rank_test(counting(99, -42.75)).p_value, 0.005);
  EXPECT_NEAR(rank_sum_test(counting(71, 0), counting(71, 7.5)).p_value,
              rank_sum_test(counting(70, 0), counting(70, 7.5)).p_value, 0.005);
}

TEST(RankTest, IntervalsHoldTheTrueShift) {
  Machine machine(0.05, 0);
  for (const bool is_paired : {false, true}) {
    const std::vector<Judgement> all = judge(machine.report(1000, 10, 1, is_paired), {});
    const auto held = std::ranges::count_if(all, [](const Judgement& one) { return one.low <= 1 && one.high >= 1; });
    EXPECT_NEAR(held, 955, 20);
  }
}

TEST(RankTest, HolmScalesByTheTestsLeftAndKeepsTheirOrder) {
  EXPECT_EQ(holm_adjusted(Values{0.25, 0.0625, 0.75, 0.1875}), (Values{0.5625, 0.25, 0.75, 0.5625}));
}

TEST(Verdicts, FalseAlarmsAreRareAcrossAWholeReport) {
  // So noisy that the minimum effect is no help.
  for (const bool is_paired : {false, true}) {
    Machine machine(0.15, is_paired ? 0.3 : 0);
    int alarms = 0;
    for (int i = 0; i < 200; ++i)
      alarms += std::ranges::any_of(judge(machine.report(20, 16, 1, is_paired), {}), is_alarm);
    EXPECT_LE(alarms, 200 / 20);
  }
}

TEST(Verdicts, PairsFindATenPercentSlowdownThroughDriftAndStalls) {
  Machine machine(0.03, 0.15);
  int found = 0;
  for (int i = 0; i < 100; ++i) found += judge(machine.report(20, 48, 1.1, true), {})[0].verdict == Verdict::Regression;
  EXPECT_GE(found, 90);
}

TEST(Verdicts, AChangeMustBeAsLargeAsTheMinimumEffect) {
  const auto verdict = [](double factor, double min_effect) {
    return judge(Machine(0.002, 0).report(1, 30, factor, true), {.min_effect = min_effect})[0].verdict;
  };
  EXPECT_EQ(verdict(1.03, 0.05), Verdict::Unchanged);
  EXPECT_EQ(verdict(1.03, 0.02), Verdict::Regression);
  EXPECT_EQ(verdict(0.9, 0.05), Verdict::Improvement);
}

TEST(Verdicts, TooFewRunsAreInconclusiveHoweverClearTheyLook) {
  for (const auto& [is_paired, needed] : {std::pair(true, 11), std::pair(false, 7)}) {
    const auto report = [paired = is_paired](size_t runs) {
      return judge(std::vector<TimesToCompare>(20, {Values(runs, 1), Values(runs, 2), paired}), {})[0];
    };
    EXPECT_EQ(report(3).verdict, Verdict::Inconclusive);
    EXPECT_EQ(report(3).runs_needed, needed);
    EXPECT_EQ(report(needed - 1).verdict, Verdict::Inconclusive);
    EXPECT_EQ(report(needed).verdict, Verdict::Regression);
  }
}

TEST(Verdicts, TheRunsAskedForUsuallySettleIt) {
  Machine machine(0.08, 0.1);
  int asked = 0;
  int settled = 0;
  for (const Judgement& first : judge(machine.report(40, 12, 1, true), {})) {
    if (first.verdict != Verdict::Inconclusive) continue;
    ++asked;
    settled += judge(machine.report(1, first.runs_needed, 1, true), {})[0].verdict == Verdict::Unchanged;
  }
  EXPECT_GE(asked, 30);
  EXPECT_GE(settled, asked * 3 / 4);
}

TEST(ChangePoints, NoiseStallsAndDriftMakeAlmostNone) {
  Machine machine(0.03, 0.02);
  size_t steps = 0;
  for (int i = 0; i < 100; ++i) steps += find_plateaus(machine.series(500), 0.05).size() - 1;
  EXPECT_LE(steps, 3);
}

TEST(ChangePoints, ASlowdownAndItsRevertAreFoundWithinTheirRanges) {
  Machine machine(0.02, 0.01);
  int found = 0;
  for (int i = 0; i < 100; ++i) {
    Values times = machine.series(300);
    for (size_t place = 100; place < 130; ++place) times[place] *= 1.1;
    const std::vector<Plateau> plateaus = find_plateaus(times, 0.05);
    const auto holds = [&](size_t step, size_t place) {
      return plateaus[step].earliest <= place && place <= plateaus[step].latest;
    };
    found += plateaus.size() == 3 && holds(1, 100) && holds(2, 130);
  }
  EXPECT_GE(found, 90);
}

TEST(ChangePoints, AClearStepNamesOneCommitSoonAfterIt) {
  Values times(40, 2);
  times.insert(times.end(), 3, 3);
  const std::vector<Plateau> plateaus = find_plateaus(times, 0.05);
  ASSERT_EQ(plateaus.size(), 2);
  EXPECT_EQ(plateaus[1].earliest, 40);
  EXPECT_EQ(plateaus[1].latest, 40);
  EXPECT_DOUBLE_EQ(plateaus[1].level, 3);
}

TEST(ChangePoints, ShortSeriesAreOnePlateau) {
  for (size_t length = 1; length < 8; ++length) EXPECT_EQ(find_plateaus(counting(length, 1), 0.05).size(), 1);
}

}  // namespace
}  // namespace isorun::tools::harness
