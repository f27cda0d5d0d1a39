#include "compiler/schedule/gpu/warp_unit.h"

#include <limits>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

using kernel::Op;
using kernel::Value;
using kernel::Values;

/// TF32 is made by cutting bits off. This multiplier takes the bias out of that, and is too little to move a value that
/// loses none.
constexpr double kNudge = 1 + 0x3p-13;

Value WarpUnit::read(const MatrixOperand& operand, int which, const SharedTile& tile, const Expr& mn, const Expr& k) {
  if (products_ != WarpProducts::Whole) return read_floats(operand, which, tile, mn, k);
  // Of the four 8 by 8 matrices, M changes first in the first operand, and K in the second. A cooperative matrix is
  // always read as a first operand.
  const bool is_cooperative = writer_.target().has(feature::kMatrixFragments);
  const int order = is_cooperative ? 0 : which;
  const DType type = writer_.describe(tile.buffer).type;
  const int k_half = least_k(type) / 2;
  const auto address = [&](const Expr& first_mn, const Expr& first_k, const Expr& line) {
    return operand.is_k_major ? tile.address(first_mn + line, first_k) : tile.address(first_k + line, first_mn);
  };
  const std::array<Expr, 2> halves = {floor_mod(floor_div(lane_, 8), 2), floor_div(lane_, 16)};
  Exprs place = {address(mn + halves[order] * 8, k + halves[1 - order] * k_half, floor_mod(lane_, 8))};
  if (is_cooperative) place.insert(place.end(), {address(mn, k, 0), tile.layout.pitch});
  Value block = ir_.append({.op = Op::MatrixLoad,
                            .memory = writer_.memory_of(tile.buffer),
                            .attribute = kernel::Orientation{.is_transposed = !operand.is_k_major},
                            .operands = writer_.values(place)},
                           {{type, k_half}})[0];
  if (order != which) {
    const auto matrix = [&](int number) { return ir_.extract(block, 2 * number, 2); };
    block = ir_.build({matrix(0), matrix(2), matrix(1), matrix(3)});
  }
  return ir_.bitcast(operand.value.type(), block);
}

Value WarpUnit::read_floats(const MatrixOperand& operand, int which, const SharedTile& tile, const Expr& mn,
                            const Expr& k) {
  Exprs pairs;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const std::array<int, 2> halves = {matrix % 2 * 8, matrix / 2 * 8};
    const Expr line = mn + halves[which] + floor_div(lane_, 4);
    const Expr term = k + halves[1 - which] + floor_mod(lane_, 4) * 2 + lane_axis(2);
    pairs.push_back(
        writer_.load(tile.buffer, operand.is_k_major ? tile.address(line, term) : tile.address(term, line)));
  }
  return ir_.build(writer_.values(pairs));
}

// Split products. Each operand is x = 2 (h + l), where h is x / 2 rounded to TF32. Rounding, and not cutting, leaves l
// with either sign, so the dropped term l * l' and the bits that the unit cuts from l cancel over a sum. Halving keeps
// h finite.
//
//   sum of x * x'  =  4 * (sum of h * h'  +  sum of (l * h' + h * l'))
//
// The accumulators that add_product works on are those two: the main one and the correction.

Values WarpUnit::begin_accumulators(Values fragments) {
  if (products_ != WarpProducts::Split) return fragments;
  for (Value& fragment : fragments) fragment = ir_.scalar(ScalarOp::Mul, {fragment, number(0.25)});
  fragments.resize(2 * fragments.size(), number(0, 4));
  return fragments;
}

Values WarpUnit::end_accumulators(Values accumulators, bool began_at_zero) {
  if (products_ != WarpProducts::Split) return accumulators;
  // The unit rounds the sum of each block towards zero, which loses this share of it on average.
  constexpr double kLostShare = 6e-8;
  const size_t count = accumulators.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    const Value main = accumulators[i];
    Value correction = accumulators[count + i];
    if (began_at_zero) {
      // Operands that TF32 holds whole, such as counts, leave no correction, and their accumulators must stay exact.
      const Value restored = ir_.scalar(ScalarOp::MulAdd, {main, number(kLostShare), correction});
      correction =
          ir_.scalar(ScalarOp::Select, {ir_.scalar(ScalarOp::Eq, {correction, number(0)}), correction, restored});
    }
    // An infinite operand has NaN for its rest. The main sum is then not finite either, and is right as it is.
    const Value is_finite =
        ir_.scalar(ScalarOp::Lt, {ir_.scalar(ScalarOp::Abs, {main}), number(std::numeric_limits<double>::infinity())});
    const Value quarter =
        ir_.scalar(ScalarOp::Select, {is_finite, ir_.scalar(ScalarOp::Add, {main, correction}), main});
    accumulators[i] = ir_.scalar(ScalarOp::Mul, {quarter, number(4)});
  }
  accumulators.resize(count);
  return accumulators;
}

void WarpUnit::add_product(Value first, Value second, size_t place, Values& accumulators) {
  if (products_ == WarpProducts::Tf32) {
    const Value nudge = number(kNudge);
    first = ir_.scalar(ScalarOp::Mul, {first, nudge});
    second = ir_.scalar(ScalarOp::Mul, {second, nudge});
  }
  for (const int half : {0, 1}) {
    const int lanes = ir_.type(second).lanes / 2;
    const Value columns = ir_.extract(second, lanes * half, lanes);
    Value& sum = accumulators[place + half];
    if (products_ != WarpProducts::Split) {
      sum = multiply(first, columns, sum);
      continue;
    }
    const auto [first_high, first_low] = split(first);
    const auto [second_high, second_low] = split(columns);
    // The unit's own additions round towards zero, which would build up in a long sum.
    sum = ir_.scalar(ScalarOp::Add, {sum, multiply(first_high, second_high, number(0, 4))});
    Value& correction = accumulators[accumulators.size() / 2 + place + half];
    correction = multiply(first_low, second_high, multiply(first_high, second_low, correction));
  }
}

Value WarpUnit::multiply(Value first, Value second, Value accumulators) {
  return ir_.multiply(instruction_, first, second, accumulators);
}

Value WarpUnit::number(double value, int lanes) {
  return ir_.constant({DType::F32, lanes}, from_double(DType::F32, value));
}

std::array<Value, 2> WarpUnit::split(Value block) {
  const Value half = ir_.scalar(ScalarOp::Mul, {block, number(kNudge / 2)});
  const Value bits = ir_.scalar(ScalarOp::And, {ir_.bitcast(DType::U32, half), ir_.constant({DType::U32}, kTf32Bits)});
  const Value high = ir_.bitcast(DType::F32, bits);
  return {high, ir_.scalar(ScalarOp::MulAdd, {block, number(0.5), ir_.scalar(ScalarOp::Neg, {high})})};
}

}  // namespace isorun::compiler::schedule
