#include "compiler/schedule/gpu/fragment_softmax.h"

#include <numbers>

#include <cmath>
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/attention.h"
#include "compiler/schedule/gpu/attention_scores.h"
#include "compiler/schedule/gpu/epilogue.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

/// The factor that makes `e` of `dot`, roundings to 16 bits aside.
std::optional<double> factor_of(const Expr& e, const Expr& dot) {
  if (e == dot) return 1;
  if (e.is(ScalarOp::Cast) && is_float(e.type()) && bit_width(e.type()) >= 16) return factor_of(e.operand(0), dot);
  if (!e.is(ScalarOp::Mul) && !e.is(ScalarOp::Div)) return std::nullopt;
  const int place = e.is(ScalarOp::Mul) && e.operand(0).is_constant() ? 0 : 1;
  const Expr& number = e.operand(place);
  const std::optional<double> rest = number.is_constant() ? factor_of(e.operand(1 - place), dot) : std::nullopt;
  if (!rest) return std::nullopt;
  const double value = to_double(number.type(), number.bits());
  return e.is(ScalarOp::Mul) ? *rest * value : *rest / value;
}

/// `score`, if it ends in a rounding to F16, with a scaling and the addition of a mask as one operation; or undefined.
/// That last rounding stays, since it is what evens out a row whose keys are all masked.
Expr as_rounded_sum(const Expr& score, const Expr& dot) {
  if (!score.is(ScalarOp::Cast) || score.operand(0).type() != DType::F16) return {};
  const Expr sum = score.operand(0).is(ScalarOp::Cast) ? score.operand(0).operand(0) : score;
  for (int place = 0; sum.is(ScalarOp::Add) && sum.type() == DType::F32 && place < 2; ++place) {
    if (const std::optional<double> factor = factor_of(sum.operand(place), dot))
      return cast(DType::F32, cast(DType::F16, mul_add(dot, f32_constant(*factor), sum.operand(1 - place))));
  }
  return score;
}

/// The slope and offset that make exponents of a row's scores, of which `top` is the greatest. A fused multiply-add
/// leaves the rounding error of top * factor in each, which overflows a weight once that product is huge. Scores that
/// differ at all are then far apart, so the next power of two, whose products are exact, serves as the slope.
std::pair<Expr, Expr> exponent_line(const Expr& top, const Expr& factor, const Expr& peak) {
  if (factor == f32_constant(1)) return {factor, offset_for(peak)};
  constexpr int kMantissa = 0x7fffff;
  const Expr power = bitcast(DType::F32, (bitcast(DType::I32, factor) + kMantissa) & ~kMantissa);
  const Expr own = top * factor;
  const Expr is_huge = gt(abs(own), f32_constant(0x1p26)) & lt(abs(own), f32_constant(1e38));
  return {select(is_huge, power, factor), select(is_huge, top * power + (peak - own), offset_for(peak))};
}

}  // namespace

FragmentSoftmax::Progress FragmentSoftmax::Progress::start() {
  return {{hidden_score(), hidden_score()}, {f32_constant(0), f32_constant(0)}};
}

FragmentSoftmax::FragmentSoftmax(Writer& writer, const Attention& group, const AttentionOperands& attention,
                                 ExprMap batch, const Expr& first_query, const Expr& lane)
    : writer_(writer),
      group_(group),
      attention_(attention),
      batch_(std::move(batch)),
      first_query_(first_query),
      lane_(lane) {}

Expr FragmentSoftmax::in_own_unit(const Expr& score, const Expr& dot) const {
  if (!is_binary() || score == hidden_score()) return score;
  if (const std::optional<double> factor = factor_of(score, dot))
    return dot * f32_constant(*factor * std::numbers::log2e);
  if (score.is(ScalarOp::Select) && score.operand(2) == hidden_score())
    return select(score.operand(0), in_own_unit(score.operand(1), dot), hidden_score());
  // A mask of the lowest finite number must stay finite.
  return select(lt(score, f32_constant(-1e38)), score, score * f32_constant(std::numbers::log2e));
}

FragmentSoftmax::PlannedScores FragmentSoftmax::plan_scores(const KeyRange& range, const Expr& first_key, int keys,
                                                            int step_keys, size_t most_early_loads) {
  PlannedScores planned{.is_plain = range.is_plain(first_key, keys)};
  const auto factored = [&](const Expr& score) {
    const std::optional<double> factor = is_binary() ? factor_of(score, group_.dot) : std::nullopt;
    const Expr binary = f32_constant(factor.value_or(0) * std::numbers::log2e);
    if (std::isnormal(static_cast<float>(to_double(DType::F32, binary.bits()))) && factor > 0)
      return std::pair(group_.dot, binary);
    const Expr rounded = is_binary() ? as_rounded_sum(score, group_.dot) : Expr();
    return rounded.defined() ? std::pair(rounded, f32_constant(std::numbers::log2e))
                             : std::pair(in_own_unit(score, group_.dot), f32_constant(1));
  };
  const auto [masked, masked_factor] = factored(group_.score);
  const auto [plain, plain_factor] = factored(attention_.key_table.plain_score);
  const bool is_whole = known_divisor(attention_.key.extent()) % step_keys == 0;
  if (attention_.key_table.is_plain.is_false()) planned.is_plain = boolean(false);
  if (attention_.key_table.is_plain.is_true() && !attention_.key_table.skips_keys() && is_whole)
    planned.is_plain = boolean(true);
  for (int pair = 0; pair < keys / 4; ++pair) {
    const Expr& dot = planned.dots.emplace_back(writer_.plan().names.variable(DType::F32));
    const Expr query = first_query_ + row_of(pair % 2);
    const Expr vector = floor_div(first_key, 2) + pair / 2 * 4 + floor_mod(lane_, kSharers);
    planned.masked.push_back(scores_of(masked, group_.dot, attention_, batch_, query, vector, 2, is_whole, dot));
    planned.plain.push_back(scores_of(plain, group_.dot, attention_, batch_, query, vector, 2, true, dot));
  }
  if (planned.is_plain.is_true()) planned.masked = planned.plain;
  planned.plain_factor = plain_factor;
  planned.masked_factor = planned.is_plain.is_true() ? plain_factor : masked_factor;
  // Where most steps are plain, the mask is better read only by the others.
  if (!planned.is_plain.is_constant() && attention_.key.extent().is_constant()) return planned;
  const ExprMap loaded = load_early(writer_, planned.masked, most_early_loads);
  for (Expr& score : planned.masked) score = substitute(score, loaded);
  return planned;
}

Values FragmentSoftmax::scores_from(const PlannedScores& planned, const Values& fragments) {
  kernel::Builder& ir = writer_.ir();
  Values dots;
  for (const Value fragment : fragments) {
    for (int lane = 0; lane < ir.type(fragment).lanes; lane += 2) dots.push_back(ir.extract(fragment, lane, 2));
  }
  const auto compute = [&](Exprs scores, const Values& pairs, const Expr& lane) {
    const ExprMap named = with({{lane_, lane}}, planned.dots, writer_.wrap(pairs));
    for (Expr& score : scores) score = substitute(score, named);
    Values computed = writer_.values(scores);
    for (Value& pair : computed) pair = ir.splat(pair, 2);
    return computed;
  };
  const auto masked = [&] { return compute(planned.masked, dots, lane_); };
  if (planned.is_plain.is_constant()) return masked();
  if (planned.plain != planned.dots)
    return ir.branch(writer_.value(planned.is_plain), [&] { return compute(planned.plain, dots, lane_); }, masked);
  // Arithmetic is hoisted out of a branch, and would be done for plain steps too. It stays in a loop of one trip or
  // none if it rests on the counter.
  return ir.loop(writer_.value(cast(DType::Index, !planned.is_plain)), dots, [&](Value counter, const Values& pairs) {
    return compute(planned.masked, pairs,
                   writer_.bind(ir.scalar(ScalarOp::Add, {writer_.value(lane_), counter}), lane_.extent()));
  });
}

FragmentSoftmax::Weights FragmentSoftmax::weigh(const PlannedScores& planned, const Values& fragments,
                                                Progress& progress) {
  const Exprs scores = writer_.wrap(scores_from(planned, fragments));
  const Expr factor = select(planned.is_plain, planned.plain_factor, planned.masked_factor);
  Weights weights{Exprs(scores.size())};
  for (size_t half = 0; half < 2; ++half) {
    Expr greatest = scores[half];
    for (size_t pair = half + 2; pair < scores.size(); pair += 2)
      greatest = combine(ScalarOp::Max, greatest, scores[pair]);
    const Expr top = fold_row(ScalarOp::Max, fold_lanes(ScalarOp::Max, greatest));
    const Expr peak = combine(ScalarOp::Max, progress.peaks[half], top * factor);
    const auto [slope, offset] = exponent_line(top, factor, peak);
    Expr total;
    for (size_t pair = half; pair < scores.size(); pair += 2) {
      const Expr& power = weights.pairs[pair] = exp(mul_add(scores[pair], slope, -offset));
      total = total.defined() ? total + power : power;
    }
    weights.decays[half] = exp(progress.peaks[half] - offset_for(peak));
    progress.totals[half] = mul_add(progress.totals[half], weights.decays[half], fold_lanes(ScalarOp::Add, total));
    progress.peaks[half] = peak;
  }
  return weights;
}

Values FragmentSoftmax::as_operand(const Weights& weights) {
  Values pairs;
  for (const Expr& pair : weights.pairs) pairs.push_back(writer_.value(cast(attention_.type(), pair)));
  return pairs;
}

Expr FragmentSoftmax::exp(const Expr& x) {
  return is_binary() ? writer_.compute({math_call(MathFunction::NativeExp2, {x})})[0] : math::exp(x);
}

/// A NaN that the maximum passes over still reaches the total.
Expr FragmentSoftmax::combine(ScalarOp op, const Expr& a, const Expr& b) {
  if (op != ScalarOp::Max) return writer_.compute({a + b})[0];
  return writer_.wrap(writer_.native(kernel::NativeFunction::Kind::Max, writer_.values({a, b})));
}

Expr FragmentSoftmax::fold_lanes(ScalarOp op, const Expr& pair) {
  const Value both = writer_.value(pair);
  return combine(op, writer_.wrap(writer_.ir().extract(both, 0)), writer_.wrap(writer_.ir().extract(both, 1)));
}

Expr FragmentSoftmax::fold_row(ScalarOp op, Expr value) {
  for (int distance = 1; distance < kSharers; distance *= 2)
    value = combine(op, value, shuffle_xor(writer_, {value}, distance)[0]);
  return value;
}

FragmentSoftmax::ByRow FragmentSoftmax::sum_rows(const ByRow& totals) {
  return {fold_row(ScalarOp::Add, totals[0]), fold_row(ScalarOp::Add, totals[1])};
}

void FragmentSoftmax::store_statistics(const Progress& last, const Expr& condition) {
  for (const int half : {0, 1}) {
    const Expr peak = is_binary() ? last.peaks[half] * f32_constant(std::numbers::ln2) : last.peaks[half];
    attention_.store_statistics(writer_, batch_, first_query_ + row_of(half), peak, last.totals[half],
                                condition & is_first_sharer());
  }
}

Expr FragmentSoftmax::spread(const ByRow& rows, int lanes) {
  const Values values = writer_.values({rows[0], rows[1]});
  Values all;
  for (int lane = 0; lane < lanes; ++lane) all.push_back(values[lane / 2 % 2]);
  return writer_.wrap(writer_.ir().build(all));
}

}  // namespace isorun::compiler::schedule
