#include <algorithm>
#include <numeric>

#include "compiler/schedule/ordered/compiled.h"

namespace isorun::compiler::testing {
namespace {

using tensor::Builder;
using tensor::Position;
using tensor::Tensor;

/// The places of the `most` greatest elements of each row, by `before`.
tensor::Tensors rank(Builder& b, const Expr& rows, const Expr& length, int64_t most,
                     FunctionRef<Expr(const Expr&, const Expr&)> before) {
  const Tensor x = b.input({"0"}, DType::F32, {rows, length});
  const Tensor places = b.sort(
      x.shape, [&](const Exprs& first, const Exprs& second) { return before(first[0], second[0]); },
      [&](const Position& p) { return Exprs{x.at(p), cast(DType::I64, p[1])}; })[1];
  return {b.map({rows, min(length, most)}, [&](const Position& p) { return places.at(p); })};
}

void check_ranks(Compiled& function, Size size, int64_t most, const std::vector<float>& x) {
  std::vector<int64_t> expected;
  for (int64_t row = 0; row < size.rows; ++row) {
    std::vector<std::pair<float, int64_t>> keyed;
    for (int64_t i = 0; i < size.length; ++i) keyed.emplace_back(-x[row * size.length + i], i);
    std::ranges::sort(keyed);
    for (int64_t i = 0; i < std::min(size.length, most); ++i) expected.push_back(keyed[i].second);
  }
  EXPECT_EQ(elements_of<int64_t>(function.run({matrix(DType::F32, size, x)})[0]), expected);
}

void check_ranks(Compiled& function, Size size, int64_t most) {
  check_ranks(function, size, most, noise<float>(size.elements(), size.length / 3 + 2));
}

const auto kDescending = [](const Expr& a, const Expr& b) { return gt(a, b); };

TEST_P(Schedules, SortIsStable) {
  for_sizes(
      {{0, 5}, {2, 0}, {1, 1}, {3, 2}, {2, 100}, {1, 2048}, {2, 4097}, {1, 17000}},
      {{3, 1}, {300, 7}, {9, 50}, {1, 9001}},
      [](Builder& b, const Expr& rows, const Expr& length) { return rank(b, rows, length, kMaxExtent, kDescending); },
      [](Compiled& function, Size size) { check_ranks(function, size, kMaxExtent); });
}

TEST_P(Schedules, SortGivesTheFirstPlacesWhenOnlyThoseAreRead) {
  for (const int64_t most : {5, 4500}) {
    const auto check = [&](Compiled& function, Size size) {
      check_ranks(function, size, most);
      std::vector<float> rising(size.elements());
      std::iota(rising.begin(), rising.end(), 0);
      check_ranks(function, size, most, rising);
    };
    for_sizes(
        {{2, 0}, {3, 4}, {2, most < 100 ? 33000 : 8300}}, {{3, 1000}},
        [&](Builder& b, const Expr& rows, const Expr& length) { return rank(b, rows, length, most, kDescending); },
        check);
  }
}

TEST_P(Schedules, SortStaysInBoundsWhenTheOrderContradictsItself) {
  const auto before = [](const Expr& a, const Expr& b) { return eq(cast(DType::I32, a * 3 + b) & 4, 0); };
  for_sizes(
      {{1, 9000}}, {},
      [&](Builder& b, const Expr& rows, const Expr& length) { return rank(b, rows, length, kMaxExtent, before); },
      [](Compiled& function, Size size) {
        const auto places =
            elements_of<int64_t>(function.run({matrix(DType::F32, size, noise<float>(size.elements(), 99))})[0]);
        EXPECT_TRUE(std::ranges::all_of(places, [&](int64_t place) { return place >= 0 && place < size.length; }));
      });
}

}  // namespace
}  // namespace isorun::compiler::testing
