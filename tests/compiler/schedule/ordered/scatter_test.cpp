#include <bit>
#include <cfloat>
#include <cmath>

#include "compiler/schedule/ordered/compiled.h"

namespace isorun::compiler::testing {
namespace {

using tensor::Builder;
using tensor::Position;
using tensor::Tensor;
using tensor::Write;
using Combine = FunctionRef<Expr(const Expr&, const Expr&)>;

constexpr int64_t kBins = 50;

/// Each row updates its own bins, which start at 1. Indices from kBins on are skipped. With `whole_rows`, the rows lie
/// side by side and all take the first row's indices.
tensor::Tensors scatter_to_bins(Builder& b, const Expr& rows, const Expr& length, DType type, bool whole_rows,
                                Combine combine) {
  const Tensor indices = b.input({"0"}, DType::I32, {rows, length});
  const Tensor updates = b.input({"1"}, type, {rows, length});
  const Tensor ones =
      b.map(whole_rows ? Exprs{kBins, rows} : Exprs{rows, kBins}, [&](const Position&) { return constant(type, 1); });
  return {b.scatter(ones, {rows}, {length}, combine, [&](const Position& p, const Position& step) {
    const Expr index = indices.at({whole_rows ? 0 : p[0], step[0]}, gt(rows, 0));
    const Expr bin = cast(DType::Index, clamp(index, 0, kBins - 1));
    return Write{0, whole_rows ? Position{bin, p[0]} : Position{p[0], bin}, updates.at({p[0], step[0]}),
                 lt(index, kBins)};
  })};
}

/// `spread` bounds the indices.
template <typename T>
void check_bins(Compiled& function, Size size, DType type, bool whole_rows, int spread, T (*combine)(T, T)) {
  const auto indices = noise<int32_t>(size.elements(), spread);
  // As floats these are too large to add exactly, so the order shows.
  const auto updates = noise<T>(size.elements(), 1 << 24, 2);
  std::vector<T> expected(size.rows * kBins, 1);
  for (int64_t i = 0; i < size.elements(); ++i) {
    const int64_t row = i / size.length;
    const int64_t bin = indices[whole_rows ? i % size.length : i];
    if (bin >= kBins) continue;
    T& element = expected[whole_rows ? bin * size.rows + row : row * kBins + bin];
    element = combine(element, updates[i]);
  }
  EXPECT_EQ(elements_of<T>(function.run({matrix(DType::I32, size, indices), matrix(type, size, updates)})[0]),
            expected);
}

const std::vector<Size> kSizes = {{0, 30}, {2, 0}, {1, 1}, {3, 20}, {3, 40}, {600, 30}, {2, 5000}};
const auto kAdd = [](auto old, auto update) { return old + update; };
const auto kReplace = [](auto /*old*/, auto update) { return update; };

TEST_P(Schedules, ScatterAddsFloatsInOrder) {
  for (const bool whole_rows : {false, true}) {
    for_sizes(
        {{0, 30}, {2, 0}, {1, 1}, {3, 20}, {3, 40}, {600, 30}, {2, 4000}}, {{1, 300}},
        [&](Builder& b, const Expr& rows, const Expr& length) {
          return scatter_to_bins(b, rows, length, DType::F32, whole_rows, kAdd);
        },
        [&](Compiled& function, Size size) {
          check_bins<float>(function, size, DType::F32, whole_rows, kBins + 5, kAdd);
        });
  }
}

TEST_P(Schedules, ScatterTakesMoreUpdatesOfOneElementThanAnyLoopBudget) {
  const auto subtract = [](auto old, auto update) { return old - update; };
  for_sizes(
      {{1, 70000}}, {},
      [&](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::F32, false, subtract);
      },
      [&](Compiled& function, Size size) { check_bins<float>(function, size, DType::F32, false, 1, subtract); });
}

/// Adds each list to its first element, among enough skipped steps to make the scatter a large one.
std::vector<float> large_sums(const std::string& device, const std::vector<std::vector<float>>& lists) {
  std::vector<float> starts;
  std::vector<int32_t> indices(5000, -1);
  std::vector<float> updates(indices.size(), NAN);
  for (const std::vector<float>& list : lists) {
    updates.insert(updates.end(), list.begin() + 1, list.end());
    indices.resize(updates.size(), static_cast<int32_t>(starts.size()));
    starts.push_back(list[0]);
  }
  Compiled function(device, [](Builder& b) {
    const Tensor base = b.input({"0"}, DType::F32, {1, b.input_size(10)});
    const Tensor places = b.input({"1"}, DType::I32, {1, b.input_size(10)});
    const Tensor terms = b.input({"2"}, DType::F32, places.shape);
    return tensor::Tensors{b.scatter(base, {}, places.shape, kAdd, [&](const Position&, const Position& step) {
      return Write{0, {0, cast(DType::Index, max(places.at(step), 0))}, terms.at(step), ge(places.at(step), 0)};
    })};
  });
  const Size steps{1, std::ssize(updates)};
  return elements_of<float>(function.run({matrix(DType::F32, {1, std::ssize(starts)}, starts),
                                          matrix(DType::I32, steps, indices), matrix(DType::F32, steps, updates)})[0]);
}

TEST_P(Schedules, LargeScatterSumsAreRoundedOnceOnGpus) {
  if (GetParam() == "cpu" || GetParam() == "vm") GTEST_SKIP() << "it adds in order";
  std::vector<std::vector<float>> lists;
  std::vector<float> expected;
  for (const int exponent : {-120, -30, 0, 90}) {
    for (const float offset : {0, 1 << 23, 1 << 24}) {
      std::vector<float>& list = lists.emplace_back(noise<float>(700, 1 << 24, lists.size()));
      double sum = 0;
      for (float& term : list) sum += term = std::ldexp(term - offset, exponent);
      expected.push_back(static_cast<float>(sum));
    }
  }
  lists.emplace_back(8000, 0x1.fffffep0F);
  expected.push_back(8000 * 0x1.fffffep0F);
  EXPECT_EQ(large_sums(GetParam(), lists), expected);
}

TEST_P(Schedules, LargeScatterSumsKeepSpecialValues) {
  const std::vector<std::vector<float>> lists = {{-0.0F},
                                                 {-0.0F, -0.0F},
                                                 {-0.0F, 0},
                                                 {-3, 3},
                                                 {1e-40F},
                                                 {1, INFINITY, 2},
                                                 {-INFINITY, 5, -INFINITY},
                                                 {INFINITY, -INFINITY},
                                                 {1, NAN, INFINITY},
                                                 {1, -INFINITY, INFINITY},
                                                 {NAN, 1},
                                                 {FLT_MAX, FLT_MAX},
                                                 {-FLT_MAX, FLT_MAX, FLT_MAX},
                                                 {1e30F, 1e-30F}};
  const std::vector<float> sums = large_sums(GetParam(), lists);
  for (size_t i = 0; i < lists.size(); ++i) {
    float expected = -0.0F;
    for (const float term : lists[i]) expected += term;
    if (std::isnan(expected)) {
      EXPECT_TRUE(std::isnan(sums[i])) << i;
    } else {
      EXPECT_EQ(std::bit_cast<uint32_t>(sums[i]), std::bit_cast<uint32_t>(expected)) << i;
    }
  }
}

TEST_P(Schedules, ScatterAddsIntegers) {
  for_sizes(
      kSizes, {{5, 100}},
      [](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::U32, false, kAdd);
      },
      [](Compiled& function, Size size) {
        for (const int spread : {2, 55}) check_bins<uint32_t>(function, size, DType::U32, false, spread, kAdd);
      });
}

TEST_P(Schedules, ScatterKeepsTheLastUpdateOfEachPoint) {
  for_sizes(
      kSizes, {{70, 100}},
      [](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::U8, false, kReplace);
      },
      [](Compiled& function, Size size) {
        check_bins<uint8_t>(function, size, DType::U8, false, kBins + 5, kReplace);
      });
}

TEST_P(Schedules, ScatterCombinesSignedAndWideIntegers) {
  const auto least = [](auto old, auto update) {
    using std::min;
    return min(old, update);
  };
  for_sizes(
      {{3, 400}}, {},
      [&](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::I32, false, least);
      },
      [&](Compiled& function, Size size) { check_bins<int32_t>(function, size, DType::I32, false, 55, least); });
  for_sizes(
      kSizes, {},
      [](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::U64, false, kAdd);
      },
      [](Compiled& function, Size size) { check_bins<uint64_t>(function, size, DType::U64, false, 55, kAdd); });
}

TEST_P(Schedules, ScatterKeepsTheLastUpdate) {
  for_sizes(
      kSizes, {{70, 100}},
      [](Builder& b, const Expr& rows, const Expr& length) {
        return scatter_to_bins(b, rows, length, DType::U8, true, kReplace);
      },
      [](Compiled& function, Size size) { check_bins<uint8_t>(function, size, DType::U8, true, kBins + 5, kReplace); });
}

TEST_P(Schedules, SerialStepsSeeEarlierSteps) {
  const auto build = [](Builder& b, const Expr& rows, const Expr& length) {
    const Tensor x = b.input({"0"}, DType::U32, {rows, length});
    const Tensor zeros = b.map({2, rows}, [](const Position&) { return constant(DType::U32, 0); });
    return b.serial(
        {zeros}, {rows}, {length}, [&](const tensor::Tensors& state, const Position& p, const Position& step) {
          const Expr first = state[0].at({0, p[0]});
          return std::vector<Write>{{0, {0, p[0]}, state[0].at({1, p[0]}) * 3 + x.at({p[0], step[0]}), boolean(true)},
                                    {0, {1, p[0]}, first, boolean(true)}};
        });
  };
  for_sizes({{0, 3}, {2, 0}, {1, 1}, {130, 20}, {2, 70000}}, {{1, 4}, {70, 30}}, build,
            [](Compiled& function, Size size) {
              const auto x = noise<uint32_t>(size.elements(), 1000);
              std::vector<uint32_t> expected(2 * size.rows);
              for (int64_t i = 0; i < size.elements(); ++i) {
                uint32_t& second = expected[size.rows + i / size.length];
                second = std::exchange(expected[i / size.length], second * 3 + x[i]);
              }
              EXPECT_EQ(elements_of<uint32_t>(function.run({matrix(DType::U32, size, x)})[0]), expected);
            });
}

}  // namespace
}  // namespace isorun::compiler::testing
