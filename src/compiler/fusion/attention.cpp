#include "compiler/fusion/attention.h"

#include <algorithm>
#include <limits>

#include <cmath>
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {
namespace {

/// Rounding to fewer than 16 bits changes too much to be left out, so such casts stay.
Expr without_float_casts(Expr e) {
  const auto is_precise = [](DType type) { return is_float(type) && bit_width(type) >= 16; };
  while (e.is(ScalarOp::Cast) && is_precise(e.type()) && is_precise(operand_type(e))) e = Expr(e.operand(0));
  return e;
}

bool is_number(const Expr& e, double value) { return e == constant(e.type(), value); }

/// The operand of a binary `op` that is not `known`.
Expr other_operand(const Expr& e, ScalarOp op, FunctionRef<bool(const Expr&)> known) {
  if (!e.is(op)) return {};
  return known(e.operand(1)) ? e.operand(0) : known(e.operand(0)) ? e.operand(1) : Expr();
}

bool is_fold(const Stage& stage, ScalarOp op, double identity) {
  if (stage.values.size() != 1 || !is_float(stage.results[0].type())) return false;
  return is_number(stage.init[0], identity) && stage.combine == combiner_of(op, stage.results[0].type());
}

struct Softmax {
  /// An F32.
  Expr score;
  /// Every probability of a row whose exponentials have no positive sum, or nothing if that is the sum itself.
  Expr masked;
};

/// Reads `weight` as a softmax, which may be rounded to 16 bits anywhere, and may be made zero where it is NaN or where
/// the score is minus infinity.
std::optional<Softmax> match_softmax(const std::vector<Stage>& stages, Expr weight) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (stages.size() != 2) return std::nullopt;
  const Stage& maximum = stages.front();
  const Stage& sum = stages.back();
  if (!is_fold(maximum, ScalarOp::Max, -kInfinity) || !is_fold(sum, ScalarOp::Add, 0)) return std::nullopt;
  const Expr score = without_float_casts(maximum.values[0]);
  const Expr power = without_float_casts(sum.values[0]);
  const auto same = [](const Expr& e, const Expr& known) { return e.defined() && without_float_casts(e) == known; };
  const auto is_hidden = [](const Expr& e) { return is_number(e, -kInfinity); };
  if (power.kind() != ExprKind::Math || power.id() != static_cast<int64_t>(MathFunction::Exp)) return std::nullopt;
  const Expr exponent = without_float_casts(power.operand(0));
  if (!exponent.is(ScalarOp::Sub) || !same(exponent.operand(0), score)) return std::nullopt;
  const Expr row_max = without_float_casts(exponent.operand(1));
  if (!same(row_max, maximum.results[0]) &&
      !same(other_operand(row_max, ScalarOp::Max, is_hidden), maximum.results[0])) {
    return std::nullopt;
  }

  Expr masked = constant(DType::F32, std::numeric_limits<double>::quiet_NaN());
  weight = without_float_casts(weight);
  if (weight.is(ScalarOp::Select)) {
    const Exprs parts = weight.operands();
    const bool clears_nan = is_number(parts[2], 0) && parts[0] == eq(parts[1], parts[1]);
    const bool clears_hidden = is_number(parts[1], 0) && same(other_operand(parts[0], ScalarOp::Eq, is_hidden), score);
    if (!clears_nan && !clears_hidden) return std::nullopt;
    masked = clears_nan ? constant(DType::F32, 0) : Expr();
    weight = without_float_casts(parts[clears_nan ? 1 : 2]);
  }
  const auto over_total = [&](const Expr& e) {
    return e.is(ScalarOp::Div) && same(e.operand(1), sum.results[0]) ? e.operand(0) : Expr();
  };
  const auto is_scale = [&](const Expr& e) {
    const Expr top = over_total(without_float_casts(e));
    return top.defined() && is_number(top, 1);
  };
  if (!same(over_total(weight), power) && !same(other_operand(weight, ScalarOp::Mul, is_scale), power)) {
    return std::nullopt;
  }
  if (compute_type(exponent.type()) != DType::F32) return std::nullopt;
  return Softmax{cast(DType::F32, exponent.operand(0)), masked};
}

class Matcher {
 public:
  Matcher(const Function& function, std::vector<Cluster>& clusters, AttentionFilter accepts)
      : function_(function), clusters_(clusters), accepts_(accepts) {}

  void run() {
    for (Cluster& cluster : clusters_) {
      if (sums_products(cluster) && !absorb(cluster, cluster.contraction->lhs, cluster.contraction->rhs)) {
        absorb(cluster, cluster.contraction->rhs, cluster.contraction->lhs);
      }
      const auto escapes = [](const Member& member) { return member.readers > 0; };
      if (std::ranges::count_if(cluster.members, escapes) != 1) continue;
      const Member& member = *std::ranges::find_if(cluster.members, escapes);
      if (member.readers == 1) private_[member.value] = {&cluster, &member};
    }
    std::erase_if(clusters_, [](const Cluster& cluster) { return cluster.anchor == nullptr; });
  }

 private:
  /// The one tensor that leaves a cluster, for one other cluster.
  struct Source {
    Cluster* cluster;
    const Member* member;
  };

  static bool sums_products(const Cluster& cluster) {
    return cluster.contraction && cluster.contraction->accumulator.type() == DType::F32;
  }

  /// The axes of the cluster that computes `load`, in terms of the reader's.
  std::optional<ExprMap> locate(const Expr& load) const {
    if (load.kind() != ExprKind::Load || !load.predicate().is_true() || !private_.contains(load.id())) {
      return std::nullopt;
    }
    return invert(private_.at(load.id()).member->position, {load.position().begin(), load.position().end()},
                  function_.values[load.id()].shape);
  }

  /// A tensor of 16-bit floats, which `operand` is `scale` times.
  struct Unwrapped {
    Expr operand;
    double scale = 1;
    /// The pass over memory that is then not needed, if there is one.
    Cluster* copy = nullptr;
  };

  /// Exporters scale queries and keys, and widen values, in nodes of their own.
  Unwrapped unwrap(const Expr& operand) const {
    const std::optional<ExprMap> at = locate(operand);
    if (!at) return {operand};
    const auto [cluster, member] = private_.at(operand.id());
    if (cluster->anchor == nullptr || !cluster->anchor->is<Map>() || cluster->members.size() != 1) return {operand};
    Expr element = without_float_casts(member->element);
    double scale = 1;
    const Expr scaled = other_operand(element, ScalarOp::Mul, [&](const Expr& e) {
      if (e.is_constant()) scale = to_double(e.type(), e.bits());
      return e.is_constant();
    });
    if (scaled.defined()) element = without_float_casts(scaled);
    constexpr double kModerate = 1e4;
    const bool is_plain = element.kind() == ExprKind::Load && is_half(element.type()) &&
                          (!scaled.defined() || element.type() == operand.type());
    if (!is_plain || !(std::abs(scale) < kModerate && std::abs(scale) > 1 / kModerate)) return {operand};
    return {cast(operand.type(), substitute(element, *at)), scale, cluster};
  }

  /// Takes into `mixer` the work behind its operand `probability`, if that is a softmax of a contraction.
  bool absorb(Cluster& mixer, const Expr& probability, const Expr& value) {
    const Expr weights = without_float_casts(probability);
    const std::optional<ExprMap> in_rows = locate(weights);
    if (!in_rows || mixer.inner.size() != 1) return false;
    const Expr& key = mixer.inner[0];
    const auto [rows, weight] = private_.at(weights.id());
    if (!rows->anchor->is<Reduce>() || rows->inner.size() != 1 || substitute(rows->inner[0], *in_rows) != key ||
        rows->inner[0].extent() != key.extent() ||
        std::ranges::any_of(rows->axes, [&](const Expr& e) { return depends_on(substitute(e, *in_rows), key); })) {
      return false;
    }
    const std::optional<Softmax> softmax = match_softmax(rows->stages, weight->element);
    if (!softmax) return false;

    const Expr score = substitute(softmax->score, *in_rows);
    for (const Expr& load : collect(score, ExprKind::Load)) {
      const std::optional<ExprMap> in_scorer = locate(load);
      if (!in_scorer || !sums_products(*private_.at(load.id()).cluster)) continue;
      const auto [scorer, product] = private_.at(load.id());
      const group::Contraction& scores = *scorer->contraction;
      FreshNames names(FreshNames::Scope::Attention);
      const Unwrapped lhs = unwrap(scores.lhs);
      const Unwrapped rhs = unwrap(scores.rhs);
      const Unwrapped values = unwrap(value).scale == 1 ? unwrap(value) : Unwrapped{value};
      group::Attention attention{.axes = mixer.axes,
                                 .key_axis = key,
                                 .head_axes = names.axes(extents_of(scores.inner)),
                                 .dot = names.variable(DType::F32),
                                 .value = values.operand,
                                 .row_sum = names.variable(DType::F32),
                                 .output = mixer.contraction->accumulator,
                                 .may_round_to_tf32 = scores.hints.may_round_to_tf32};
      ExprMap at = *in_scorer;
      at.merge(make_substitution(scores.inner, attention.head_axes));
      at[scores.accumulator] =
          lhs.scale * rhs.scale == 1 ? attention.dot : attention.dot * constant(DType::F32, lhs.scale * rhs.scale);
      attention.query = substitute(lhs.operand, at);
      attention.key = substitute(rhs.operand, at);
      if (depends_on(attention.query, key)) std::swap(attention.query, attention.key);
      attention.score = substitute(score, {{load, substitute(product->element, at)}});
      attention.masked_output = select(eq(key.extent(), 0), constant(DType::F32, 0),
                                       softmax->masked.defined() ? softmax->masked : attention.row_sum);
      if (depends_on(attention.query, key) || !depends_on(attention.key, key) || value_axes(attention).empty() ||
          reads_any(mixer, attention, {scorer, rows, lhs.copy, rhs.copy, values.copy}) ||
          !accepts_(attention, probability)) {
        continue;
      }
      mixer.attention = std::move(attention);
      mixer.contraction.reset();
      for (Cluster* part : {scorer, rows, lhs.copy, rhs.copy, values.copy}) {
        if (part == nullptr) continue;
        merge_origins(mixer.origins, part->origins);
        part->anchor = nullptr;
      }
      return true;
    }
    return false;
  }

  bool reads_any(const Cluster& mixer, const group::Attention& attention, const std::array<Cluster*, 5>& parts) const {
    Exprs exprs = exprs_of(attention);
    for (const Member& member : mixer.members) exprs.push_back(member.element);
    return std::ranges::any_of(collect(exprs, ExprKind::Load), [&](const Expr& load) {
      return private_.contains(load.id()) && std::ranges::count(parts, private_.at(load.id()).cluster) != 0;
    });
  }

  const Function& function_;
  std::vector<Cluster>& clusters_;
  AttentionFilter accepts_;
  std::unordered_map<int64_t, Source> private_;
};

}  // namespace

void fuse_attention(const Function& function, std::vector<Cluster>& clusters, AttentionFilter accepts) {
  Matcher(function, clusters, accepts).run();
}

}  // namespace isorun::compiler::fusion
