#include "compiler/schedule/ordered/compiled.h"

namespace isorun::compiler::testing {
namespace {

using tensor::Builder;
using tensor::Position;
using tensor::Tensor;

/// Composing maps x -> a x + b is associative, exact, and does not commute.
Exprs compose(const Exprs& f, const Exprs& g) { return {f[0] * g[0], f[1] * g[0] + g[1]}; }

/// With `transposed`, the input holds the rows as its columns.
tensor::Tensors scan_maps(Builder& b, const Expr& rows, const Expr& length, bool transposed) {
  const Tensor x = b.input({"0"}, DType::U32, transposed ? Exprs{length, rows} : Exprs{rows, length});
  const auto combine = [](const Exprs& f, const Exprs& g) { return compose(f, g); };
  return {b.scan({rows, length}, {{constant(DType::U32, 1), constant(DType::U32, 0)}, combine}, [&](const Position& p) {
    const Expr element = x.at(transposed ? Position{p[1], p[0]} : p);
    return Exprs{element * 2 + 1, element};
  })[1]};
}

void check_maps(Compiled& function, Size size, bool transposed) {
  const auto x = noise<uint32_t>(size.elements(), 1000);
  std::vector<uint32_t> expected;
  for (int64_t row = 0; row < size.rows; ++row) {
    uint32_t folded = 0;
    for (int64_t i = 0; i < size.length; ++i) {
      const uint32_t element = x[transposed ? i * size.rows + row : row * size.length + i];
      expected.push_back(folded = folded * (element * 2 + 1) + element);
    }
  }
  const HostTensor input = matrix(DType::U32, transposed ? Size{size.length, size.rows} : size, x);
  EXPECT_EQ(elements_of<uint32_t>(function.run({input})[0]), expected);
}

TEST_P(Schedules, ScanKeepsTheOrderOfItsElements) {
  for_sizes(
      {{0, 5}, {2, 0}, {1, 1}, {3, 7}, {2, 1024}, {3, 2051}, {1, 270000}}, {{5, 1}, {300, 9}, {11, 50}, {2, 4096}},
      [](Builder& b, const Expr& rows, const Expr& length) { return scan_maps(b, rows, length, false); },
      [](Compiled& function, Size size) { check_maps(function, size, false); });
}

TEST_P(Schedules, ScanRunsAcrossMemory) {
  for_sizes(
      {{37, 40}}, {{9000, 20}},
      [](Builder& b, const Expr& rows, const Expr& length) { return scan_maps(b, rows, length, true); },
      [](Compiled& function, Size size) { check_maps(function, size, true); });
}

}  // namespace
}  // namespace isorun::compiler::testing
