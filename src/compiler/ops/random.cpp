#include "compiler/ops/random.h"

#include <array>
#include <bit>
#include <numbers>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalization.h"

namespace isorun::compiler::ops {
namespace {

using Words = std::array<Expr, 2>;

/// Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
Words encrypt(const RandomKey& key, const Expr& offset) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int kParity = 0x1BD11BDA;
  constexpr int kRounds = 20;
  const std::array<Expr, 3> schedule{key.seed, key.draw, key.seed ^ key.draw ^ kParity};
  const Expr high = offset.interval().high <= UINT32_MAX ? Expr(0) : cast(DType::U64, offset) >> 32;
  Words x{cast(DType::U32, offset) + schedule[0], cast(DType::U32, high) + schedule[1]};
  for (int round = 0; round < kRounds; ++round) {
    const int rotation = kRotations[round % std::size(kRotations)];
    x[0] = x[0] + x[1];
    x[1] = ((x[1] << rotation) | (x[1] >> (32 - rotation))) ^ x[0];
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x = {x[0] + schedule[injection % 3], x[1] + schedule[(injection + 1) % 3] + injection};
  }
  return x;
}

/// As many of the top bits as the type holds exactly, as a fraction.
Expr fraction(DType type, const Expr& word) {
  if (type == DType::F64) return cast(type, word) * constant(type, 0x1p-32);
  return cast(DType::F32, word >> 8) * constant(DType::F32, 0x1p-24);
}

}  // namespace

tensor::Variable seed_variable() {
  const Bytes zeros(std::vector<std::byte>(sizeof(uint64_t)));
  return {.name = "random_seed",
          .initial = {DType::U32, {2}, tensor::Constant::stored(DType::U32, zeros)},
          .is_seed = true};
}

RandomKey with_session_seed(Builder& b, int variable, const RandomKey& key) {
  // Both halves of a key count, so small seeds are spread out: seed 1 must not replay seed 0 one draw or node later.
  constexpr uint32_t kOdd = 0x9e3779b1;
  const Tensor seed = b.read_variable(variable, seed_variable().initial);
  const auto spread = [&](int half) { return seed.at({half}) * int_constant(DType::U32, kOdd); };
  return {key.seed + spread(0), key.draw + spread(1)};
}

Expr random_bits(const RandomKey& key, const Expr& counter) {
  const Words words = encrypt(key, counter);
  return cast(DType::U64, words[0]) | (cast(DType::U64, words[1]) << 32);
}

Exprs philox_block(const Expr& key, const Expr& low, const Expr& high) {
  const auto lower = [](const Expr& x) { return cast(DType::U32, x); };
  const auto upper = [](const Expr& x) { return cast(DType::U32, x >> 32); };
  Exprs words{lower(low), upper(low), lower(high), upper(high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const Expr first = cast(DType::U64, words[0]) * int_constant(DType::U64, 0xD2511F53);
    const Expr second = cast(DType::U64, words[2]) * int_constant(DType::U64, 0xCD9E8D57);
    const Expr keys[] = {lower(key) + constant_bits(DType::U32, uint32_t{round * 0x9E3779B9U}),
                         upper(key) + constant_bits(DType::U32, uint32_t{round * 0xBB67AE85U})};
    words = {upper(second) ^ words[1] ^ keys[0], lower(second), upper(first) ^ words[3] ^ keys[1], lower(first)};
  }
  return words;
}

Tensor random_uniform(Builder& b, const RandomKey& key, DType type, const Shape& shape) {
  return b.map(shape, [&](const Position& p) {
    const Words words = encrypt(key, linearize(p, shape));
    const Expr coarse = fraction(type, words[0]);
    return type == DType::F64 ? coarse + cast(type, words[1] >> 11) * constant(type, 0x1p-53) : coarse;
  });
}

Tensor random_normal(Builder& b, const RandomKey& key, DType type, const Shape& shape) {
  // Box and Muller's transform.
  return b.map(shape, [&](const Position& p) {
    const Words words = encrypt(key, linearize(p, shape));
    const Expr radius = sqrt(math::log(1 - fraction(type, words[0])) * -2);
    return radius * math::cos(fraction(type, words[1]) * like(radius, 2 * std::numbers::pi));
  });
}

Tensor random_classes(Builder& b, const RandomKey& key, const Tensor& logits, const Expr& count) {
  require_rank(logits, 2, "the input");
  const Expr& classes = logits.shape[1];
  b.check(gt(classes, 0), "there are no classes to draw from");
  const Tensor chances = softmax(b, widen(b, logits), {1});
  const Tensor totals = cumulate(b, ScalarOp::Add, chances, 1, true, false);
  const Tensor draws = random_uniform(b, key, chances.type, checked_shape(b, {logits.shape[0], count}));
  // The last possible class whose share starts at or before the draw: rounding then never picks an impossible one.
  const auto later = [](const Exprs& first, const Exprs& second) { return Exprs{max(first[0], second[0])}; };
  const Tensor possible = b.scan(chances.shape, {{int_constant(DType::I32, 0)}, later}, [&](const Position& p) {
    return Exprs{select(gt(chances.at(p), 0), cast(DType::I32, p[1]), 0)};
  })[0];
  const Tensors all{zeros(b, DType::I32, draws.shape), fill(b, draws.shape, cast(DType::I32, classes - 1))};
  const int halvings = std::bit_width(static_cast<uint64_t>(std::min<int64_t>(classes.interval().high, INT32_MAX)));
  const Tensor found =
      b.serial(all, draws.shape, {halvings}, [&](const Tensors& range, const Position& p, const Position&) {
        const Expr low = range[0].at(p);
        const Expr high = range[1].at(p);
        const Expr middle = high - ((high - low) >> 1);
        const Expr has_started = le(totals.at({p[0], cast(DType::Index, middle)}), draws.at(p));
        return std::vector<tensor::Write>{{0, p, select(has_started, middle, low), boolean(true)},
                                          {1, p, select(has_started, high, max(middle - 1, low)), boolean(true)}};
      })[0];
  return b.map(draws.shape, [&](const Position& p) { return possible.at({p[0], cast(DType::Index, found.at(p))}); });
}

}  // namespace isorun::compiler::ops
