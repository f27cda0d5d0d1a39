#include "compiler/ops/token_sampling.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/random.h"
#include "compiler/ops/reduction.h"

namespace isorun::compiler::ops {
namespace {

/// A U32 that is ordered as the F32 `x` is.
Expr ordered_bits(const Expr& x) {
  const Expr bits = bitcast(DType::U32, x);
  const Expr sign = constant_bits(DType::U32, 0x8000'0000U);
  return select(lt(bits, sign), bits | sign, bits ^ constant_bits(DType::U32, UINT32_MAX));
}

/// For each row of `weights`, the greatest of the `keys` such that the weights of those at or above it reach `target`;
/// 0 if none does. It is found a digit at a time, which takes a few sums in place of a sort.
Tensor threshold_reaching(Builder& b, const Tensor& keys, FunctionRef<Expr(const Position&)> weight,
                          FunctionRef<Expr(const Expr& row)> target) {
  constexpr int kDigitBits = 4;
  const Expr& batch = keys.shape[0];
  const auto add_digit = [&](const Expr& trip, const Tensors& found) {
    const auto candidate = [&](const Expr& row, const Expr& digit) {
      return found[0].at({row}) | (cast(DType::U32, digit) << cast(DType::U32, 32 - (trip + 1) * kDigitBits));
    };
    const Tensor sums =
        b.reduce(ScalarOp::Add, {batch, 1 << kDigitBits}, {keys.shape[1]}, [&](const Position& p, const Position& k) {
          return select(ge(keys.at({p[0], k[0]}), candidate(p[0], p[1])), weight({p[0], k[0]}), 0);
        });
    return Tensors{b.reduce(ScalarOp::Max, {batch}, {1 << kDigitBits}, [&](const Position& p, const Position& digit) {
      return select(ge(sums.at({p[0], digit[0]}), target(p[0])), candidate(p[0], digit[0]), found[0].at(p));
    })};
  };
  return repeat(b, 32 / kDigitBits, {zeros(b, DType::U32, {batch})}, add_digit)[0];
}

/// Standard Gumbel noise. The greatest of logits with such noise is a draw from their softmax.
Expr gumbel_noise(const RandomKey& key, const Expr& counter, const Expr& token) {
  const Expr bits = cast(DType::U32, random_bits(key, (cast(DType::U64, counter) << 32) | cast(DType::U64, token)));
  const Expr uniform = (cast(DType::F32, bits >> 9) + constant(DType::F32, 0.5)) * constant(DType::F32, 0x1p-23);
  return -math::log(-math::log(uniform));
}

Tensor best_tokens(Builder& b, const Tensor& scores) {
  return convert(b, arg_extreme(b, scores, 1, true, false), DType::I32);
}

Tensor draw_tokens(Builder& b, const Tensor& logits, const TokenSampling& how,
                   FunctionRef<Expr(const Expr& row)> counter) {
  const Shape rows{logits.shape[0]};
  const Shape tokens{logits.shape[1]};
  const Tensor greatest = b.reduce(ScalarOp::Max, rows, tokens,
                                   [&](const Position& p, const Position& k) { return logits.at(joined(p, k)); });
  const auto score = [&](const Position& p) { return (logits.at(p) - greatest.at({p[0]})) / how.temperature.at({0}); };
  const Tensor keys = unary(b, logits, [](const Expr& logit) { return ordered_bits(logit); });

  const auto cut_at_count = [&] {
    return Tensors{threshold_reaching(
        b, keys, [](const Position&) { return int_constant(DType::I32, 1); },
        [&](const Expr&) { return how.top_k.at({0}); })};
  };
  const Tensor by_count =
      b.branch(gt(how.top_k.shape[0], 0), cut_at_count, [&] { return Tensors{zeros(b, DType::U32, rows)}; })[0];

  const auto cut_at_share = [&] {
    const Tensor chances = b.map(logits.shape, [&](const Position& p) {
      return select(ge(keys.at(p), by_count.at({p[0]})), math::exp(score(p)), 0);
    });
    const Tensor totals = reduce(b, Reducer::Sum, chances, {1}, false);
    const Tensor found = threshold_reaching(
        b, keys, [&](const Position& p) { return chances.at(p); },
        [&](const Expr& row) { return totals.at({row}) * how.top_p.at({0}); });
    return Tensors{b.map(rows, [&](const Position& p) { return max(found.at(p), by_count.at(p)); })};
  };
  const Tensor least = b.branch(gt(how.top_p.shape[0], 0), cut_at_share, [&] { return Tensors{by_count}; })[0];

  return best_tokens(b, b.map(logits.shape, [&](const Position& p) {
    const Expr noise = gumbel_noise({how.seeds.at({p[0], 0}), how.seeds.at({p[0], 1})}, counter(p[0]), p[1]);
    return select(ge(keys.at(p), least.at({p[0]})), score(p) + noise, tensor::identity_of(ScalarOp::Max, DType::F32));
  }));
}

}  // namespace

Tensor sample_tokens(Builder& b, const Tensor& logits, const TokenSampling& how,
                     FunctionRef<Expr(const Expr& row)> counter) {
  return b.branch(
      gt(how.temperature.shape[0], 0), [&] { return Tensors{draw_tokens(b, logits, how, counter)}; },
      [&] { return Tensors{best_tokens(b, logits)}; })[0];
}

}  // namespace isorun::compiler::ops
