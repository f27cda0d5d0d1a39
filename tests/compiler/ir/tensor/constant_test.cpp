#include "compiler/ir/tensor/constant.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <ranges>

#include "base/parallel.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/array_ops.h"

namespace isorun::compiler::tensor {
namespace {

/// Element i is first + i. The bytes start at an odd address.
ConstantPtr counting(DType type, int64_t count, int64_t first = 0) {
  std::vector<std::byte> bytes(count * byte_size(type) + 1);
  for (int64_t i = 0; i < count; ++i) store_scalar(type, from_int(type, first + i), &bytes[1 + i * byte_size(type)]);
  return Constant::stored(type, Bytes(std::move(bytes)).slice(1, count * byte_size(type)));
}

Expr read(int64_t source, const Expr& offset, const Expr& predicate = boolean(true), DType type = DType::F32) {
  return load(source, type, Exprs{offset}, predicate);
}

/// Checks every written element, and some found one at a time.
void expect_elements(const ConstantPtr& constant, FunctionRef<double(int64_t)> expected) {
  const DType type = constant->type();
  std::vector<std::byte> bytes(constant->byte_count() + 1, std::byte{0x5a});
  constant->write_to(std::span(bytes).first(constant->byte_count()));
  EXPECT_EQ(bytes.back(), std::byte{0x5a});
  for (int64_t i = 0; i < constant->elements(); ++i) {
    const Bits wanted = from_double(type, expected(i));
    ASSERT_EQ(load_scalar(type, &bytes[i * byte_size(type)]), wanted) << "element " << i;
    if (i % 97 != 0) continue;
    ASSERT_EQ(constant->at(i), wanted) << "element " << i;
  }
}

TEST(Constant, StoredBytesComeBackUnchanged) {
  expect_elements(counting(DType::I16, 300, -100), [](int64_t i) { return i - 100; });
}

TEST(Constant, PacksTransposedPanelsWithZeroPadding) {
  constexpr int64_t kRows = 203;
  constexpr int64_t kDepth = 331;
  for (const int64_t width : {2, 3, 16}) {
    for (const DType type : {DType::F32, DType::F16}) {
      const Exprs a = make_axes(Exprs{(kRows + width - 1) / width, kDepth, width});
      const Expr row = a[0] * width + a[2];
      const Expr element = cast(type, read(0, row * kDepth + a[1], lt(row, kRows)));
      expect_elements(Constant::derived(a, element, {counting(DType::F32, kRows * kDepth, 1)}), [&](int64_t i) {
        const int64_t n = i / (width * kDepth) * width + i % width;
        return n < kRows ? n * kDepth + i / width % kDepth + 1 : 0;
      });
    }
  }
}

TEST(Constant, PermutesReversesAndBroadcastsElementsOfEverySize) {
  for (const DType type : {DType::U8, DType::I16, DType::I32, DType::I64}) {
    const Exprs a = make_axes(Exprs{5, 1, 6, 130, 7});
    const Expr element = read(0, a[4] * 30 + (5 - a[2]) + a[0] * 6, boolean(true), type);
    expect_elements(Constant::derived(a, element, {counting(type, 210)}),
                    [](int64_t i) { return i % 7 * 30 + 5 - i / 910 % 6 + i / 5460 * 6; });
  }
}

TEST(Constant, ScalesRowsByADerivedFactor) {
  const Exprs channel = make_axes(Exprs{50});
  const ConstantPtr factors = Constant::derived(channel, read(0, channel[0]) * 2, {counting(DType::F32, 50)});
  const Exprs a = make_axes(Exprs{300, 50});
  const Expr element = read(0, a[1] * 300 + a[0]) * read(1, a[1]);
  expect_elements(Constant::derived(a, element, {counting(DType::F32, 15000), factors}),
                  [](int64_t i) { return (i % 50 * 300 + i / 50) * (i % 50 * 2); });
}

TEST(Constant, ConcatenatesThroughSelects) {
  const Exprs a = make_axes(Exprs{30000});
  const Expr first = lt(a[0], 9001);
  const Expr second = eq(a[0], 9001);
  const Expr rest = select(second, read(1, 0, second), read(2, a[0] - 9002, !(first | second)));
  const ConstantPtr joined =
      Constant::derived(a, select(first, read(0, a[0], first), rest),
                        {counting(DType::F32, 9001), counting(DType::F32, 1, -5), counting(DType::F32, 20998, 100000)});
  expect_elements(joined, [](int64_t i) { return i < 9001 ? i : i == 9001 ? -5 : i - 9002 + 100000; });
}

TEST(Constant, FollowsDividedAndLoadedOffsets) {
  const Exprs a = make_axes(Exprs{90, 70});
  const Expr looked_up = cast(DType::Index, read(1, floor_mod(a[0] * a[1] - 9, 11), boolean(true), DType::I32));
  const Expr element = read(0, looked_up * 40 + floor_div(a[1] - 8, 3) + 3);
  expect_elements(Constant::derived(a, element, {counting(DType::F32, 1000), counting(DType::I32, 11, 2)}),
                  [](int64_t i) { return ((i / 70 * (i % 70) + 2) % 11 + 2) * 40 + (i % 70 + 1) / 3; });
}

TEST(Constant, UnpacksFieldsThroughDividedAxes) {
  const Exprs a = make_axes(Exprs{300, 96});
  const Expr byte = read(0, a[0] * 50 + floor_div(a[1], 32) * 16 + floor_mod(a[1], 16) + 2, boolean(true), DType::U8);
  const Expr shift = cast(DType::I32, floor_div(floor_mod(a[1], 32), 16) * 4);
  const Expr element = cast(DType::I16, ((cast(DType::I32, byte) >> shift) & 15) - 8);
  expect_elements(Constant::derived(a, element, {counting(DType::U8, 15000)}), [](int64_t i) {
    const int64_t j = i % 96;
    return (((i / 96 * 50 + j / 32 * 16 + j % 16 + 2) % 256 >> j % 32 / 16 * 4) & 15) - 8;
  });
}

// Nodes lend each other their storage, and keep their values from one tile to the next.
TEST(Constant, RandomExpressionsOverManyTilesMatchTheirElements) {
  const std::vector<ConstantPtr> sources = {counting(DType::I32, 40000, 7), counting(DType::I32, 40000, -20000)};
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int64_t>(random() % limit); };
    Exprs shape = {2 + below(4), 2 + below(60), 260 + 4 * below(600)};
    std::swap(shape[2], shape[below(2) == 0 ? 2 : below(3)]);
    const Exprs a = make_axes(shape);
    const auto position = [&] {
      const Expr& axis = a[below(3)];
      return std::array{axis, axis, floor_div(axis, 4), floor_mod(axis, 4)}[below(4)];
    };
    const auto leaf = [&] {
      const Expr first = position();
      const Expr offset = first * 7 + (below(2) == 0 ? position() : Expr(3));
      return below(4) == 0 ? cast(DType::I32, offset) : read(below(2), offset, boolean(true), DType::I32);
    };
    Exprs made = {leaf()};
    for (int step = 0; step < 12; ++step) {
      const Expr x = made.back();
      const Expr y = below(3) == 0 ? made[below(made.size())] : leaf();
      const Expr& axis = a[below(3)];
      const int64_t place = below(*axis.extent().as_int());
      made.push_back(std::array{x + y, y - x, (x >> 2) ^ y, select(lt(axis, place), x, y),
                                select(eq(axis, place), y, x), select(lt(x, y), y * 3, x)}[below(6)]);
    }
    const ConstantPtr recipe = Constant::derived(a, made.back(), sources);
    std::vector<int32_t> values(recipe->elements());
    recipe->write_to(std::as_writable_bytes(std::span(values)));
    for (int trial = 0; trial < 100; ++trial) {
      const int64_t i = below(values.size());
      ASSERT_EQ(from_int(DType::I32, values[i]), recipe->at(i)) << "seed " << seed << ", element " << i;
    }
  }
}

TEST(Constant, ReadsZeroOutsideASource) {
  const Exprs a = make_axes(Exprs{200});
  expect_elements(Constant::derived(a, read(0, a[0] - 50), {counting(DType::F32, 100, 1)}),
                  [](int64_t i) { return i >= 50 && i < 150 ? i - 49 : 0; });
}

TEST(Constant, EvaluatesMathNodes) {
  const Exprs a = make_axes(Exprs{1000});
  const Expr element = math::fmod(read(0, a[0]), constant(DType::F32, 2.75));
  expect_elements(Constant::derived(a, element, {counting(DType::F32, 1000)}),
                  [](int64_t i) { return std::fmod(i, 2.75); });
}

TEST(Constant, HoldsScalarsAndNothing) {
  expect_elements(Constant::derived({}, constant(DType::F64, 2.5), {}), [](int64_t) { return 2.5; });
  const ConstantPtr empty = Constant::derived(make_axes(Exprs{3, 0}), constant(DType::F32, 1), {});
  EXPECT_EQ(empty->elements(), 0);
  empty->write_to({});
}

TEST(Constant, SlicesAHugeRecipeWithoutEvaluatingIt) {
  const Exprs all = make_axes(Exprs{int64_t{1} << 40});
  const ConstantPtr huge = Constant::derived(all, cast(DType::I64, all[0]), {});
  const Exprs a = make_axes(Exprs{4});
  expect_elements(Constant::derived(a, read(0, a[0] * (int64_t{1} << 36), boolean(true), DType::I64), {huge}),
                  [](int64_t i) { return i << 36; });
}

TEST(Constant, LongChainsOfSharedRecipesStayCheap) {
  const Exprs a = make_axes(Exprs{2});
  ConstantPtr chain = counting(DType::F32, 2, 3);
  for (int i = 0; i < 2000; ++i) chain = Constant::derived(a, max(read(0, a[0]), read(1, 1 - a[0])), {chain, chain});
  expect_elements(chain, [](int64_t) { return 4; });
}

TEST(Constant, KeysFollowContentAndRecipe) {
  const auto doubled = [](int64_t first, int64_t count) {
    const Exprs a = make_axes(Exprs{count});
    return Constant::derived(a, read(0, a[0]) * 2, {counting(DType::F32, 10, first)});
  };
  const ConstantPtr shared = doubled(0, 10);
  std::vector<Hash> keys(4);
  parallel_for(keys.size(), 4, [&](size_t i) { keys[i] = shared->key(); });
  for (const Hash& key : keys) EXPECT_EQ(key, doubled(0, 10)->key());
  EXPECT_NE(shared->key(), doubled(1, 10)->key());
  EXPECT_NE(shared->key(), doubled(0, 9)->key());
  EXPECT_NE(shared->key(), counting(DType::F32, 10)->key());
}

/// Random bits, small numbers and the type's extremes.
std::vector<std::byte> mixed_values(DType type, size_t count, std::mt19937_64& random) {
  std::vector<std::byte> bytes(count * byte_size(type));
  for (size_t i = 0; i < count; ++i) {
    const Bits choices[] = {apply(ScalarOp::Bitcast, type, type, random() >> (64 - bit_width(type))),
                            from_double(type, static_cast<int>(random() % 600) / 2.0 - 150), lowest_value(type),
                            highest_value(type), from_int(type, 0)};
    store_scalar(type, choices[random() % 3 == 0 ? random() % 5 : random() % 2], &bytes[i * byte_size(type)]);
  }
  return bytes;
}

void expect_as_apply(ScalarOp op, DType result, DType operand, const std::array<std::vector<std::byte>, 3>& in) {
  const size_t count = in[2].size() / byte_size(operand);
  std::vector<std::byte> out(count * byte_size(result));
  const bool is_uniform = std::ranges::equal(in[1] | std::views::drop(byte_size(operand)),
                                             in[1] | std::views::take(in[1].size() - byte_size(operand)));
  apply_to_arrays({op, result, operand, {in[0].data(), in[1].data(), in[2].data()}, out.data(), count, is_uniform});
  for (size_t i = 0; i < count; ++i) {
    const auto argument = [&](int k) { return load_scalar(operand, &in[k][i * byte_size(operand)]); };
    const Bits wanted = apply(op, result, operand, argument(0), argument(1), argument(2));
    const Bits got = load_scalar(result, &out[i * byte_size(result)]);
    if (got == wanted || (std::isnan(to_double(result, wanted)) && std::isnan(to_double(result, got)))) continue;
    FAIL() << to_string(op) << " from " << to_string(operand) << " to " << to_string(result) << " of " << argument(0)
           << " and " << argument(1) << " gave " << got << ", not " << wanted;
  }
}

TEST(ArrayOps, AgreeWithTheReferenceOnEveryType) {
  std::mt19937_64 random;
  for (int from = 0; from < kDTypeCount; ++from) {
    const auto type = static_cast<DType>(from);
    const std::array in = {mixed_values(type, 300, random), mixed_values(type, 300, random),
                           mixed_values(type, 300, random)};
    for (int to = 0; to < kDTypeCount; ++to) expect_as_apply(ScalarOp::Cast, static_cast<DType>(to), type, in);
    if (is_storage_only(type) || type == DType::Bool) continue;

    using enum ScalarOp;
    for (const ScalarOp op : {Add, Sub, Mul, Div, Min, Max, Neg, Abs}) expect_as_apply(op, type, type, in);
    for (const ScalarOp op : {Eq, Lt, Le}) expect_as_apply(op, DType::Bool, type, in);
    const auto own = is_float(type) ? std::vector{MulAdd, Sqrt, Floor} : std::vector{And, Or, Xor, Shl, Shr, Rem};
    for (const ScalarOp op : own) expect_as_apply(op, type, type, in);

    for (const int second : {0, 3, 64, -1}) {
      std::array uniform = in;
      for (size_t i = 0; i < uniform[1].size(); i += byte_size(type))
        store_scalar(type, from_int(type, second), &uniform[1][i]);
      for (const ScalarOp op : own) expect_as_apply(op, type, type, uniform);
      for (const ScalarOp op : {Sub, Div, Max}) expect_as_apply(op, type, type, uniform);
    }
  }
}

TEST(ArrayOps, ConvertEveryHalfFloatAndRoundEveryTie) {
  for (const DType half : {DType::F16, DType::BF16}) {
    std::vector<std::byte> narrow(2 << 16);
    std::vector<std::byte> near_ties(12 << 16);
    for (Bits bits = 0; bits < 1 << 16; ++bits) {
      store_scalar(half, bits, &narrow[2 * bits]);
      const Bits tie = from_double(DType::F32, (to_double(half, bits) + to_double(half, (bits + 1) & 0xffff)) / 2);
      for (Bits k = 0; k < 3; ++k) store_scalar(DType::F32, tie + k - 1, &near_ties[4 * (3 * bits + k)]);
    }
    expect_as_apply(ScalarOp::Cast, DType::F32, half, {narrow, narrow, narrow});
    expect_as_apply(ScalarOp::Cast, half, DType::F32, {near_ties, near_ties, near_ties});
  }
}

}  // namespace
}  // namespace isorun::compiler::tensor
