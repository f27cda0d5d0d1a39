#include "compiler/fusion/attention.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {
namespace {

/// Clear of the axes of a node, and of the variables of a cluster.
constexpr int64_t kFirstId = kFirstFreeId / 2;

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
  const DType type = stage.results[0].type();
  return is_number(stage.init[0], identity) &&
         stage.combine[0] == scalar_op(op, {variable(0, type), variable(1, type)});
}

struct Softmax {
  /// An F32.
  Expr score;
  /// Every weight of a row whose exponentials have no positive sum, given that sum as Variable 0.
  Expr blind;
};

/// Reads `weight` as a softmax, which may be rounded to 16 bits anywhere, and may be made zero where it is NaN or where
/// the score is minus infinity.
std::optional<Softmax> match_softmax(const std::vector<Stage>& stages, Expr weight) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (stages.size() != 2 || !is_fold(stages[0], ScalarOp::Max, -kInfinity) || !is_fold(stages[1], ScalarOp::Add, 0)) {
    return std::nullopt;
  }
  const Expr score = without_float_casts(stages[0].values[0]);
  const Expr power = without_float_casts(stages[1].values[0]);
  const auto same = [](const Expr& e, const Expr& known) { return e.defined() && without_float_casts(e) == known; };
  const auto is_hidden = [](const Expr& e) { return is_number(e, -kInfinity); };
  if (power.kind() != ExprKind::Math || power.id() != static_cast<int64_t>(MathFunction::Exp)) return std::nullopt;
  const Expr exponent = without_float_casts(power.operand(0));
  if (!exponent.is(ScalarOp::Sub) || !same(exponent.operand(0), score)) return std::nullopt;
  const Expr peak = without_float_casts(exponent.operand(1));
  if (!same(peak, stages[0].results[0]) && !same(other_operand(peak, ScalarOp::Max, is_hidden), stages[0].results[0])) {
    return std::nullopt;
  }

  Expr blind = constant(DType::F32, std::numeric_limits<double>::quiet_NaN());
  weight = without_float_casts(weight);
  if (weight.is(ScalarOp::Select)) {
    const Exprs parts = weight.operands();
    const bool clears_nan = is_number(parts[2], 0) && parts[0] == eq(parts[1], parts[1]);
    const bool clears_hidden = is_number(parts[1], 0) && same(other_operand(parts[0], ScalarOp::Eq, is_hidden), score);
    if (!clears_nan && !clears_hidden) return std::nullopt;
    blind = clears_nan ? constant(DType::F32, 0) : variable(0, DType::F32);
    weight = without_float_casts(parts[clears_nan ? 1 : 2]);
  }
  const auto over_total = [&](const Expr& e) {
    return e.is(ScalarOp::Div) && same(e.operand(1), stages[1].results[0]) ? e.operand(0) : Expr();
  };
  const auto is_scale = [&](const Expr& e) {
    const Expr top = over_total(without_float_casts(e));
    return top.defined() && is_number(top, 1);
  };
  if (!same(over_total(weight), power) && !same(other_operand(weight, ScalarOp::Mul, is_scale), power)) {
    return std::nullopt;
  }
  if (compute_type(exponent.type()) != DType::F32) return std::nullopt;
  return Softmax{cast(DType::F32, exponent.operand(0)), blind};
}

class Matcher {
 public:
  Matcher(const Function& function, std::vector<Cluster>& clusters, AttentionFilter accepts)
      : function_(function), clusters_(clusters), accepts_(accepts) {}

  void run() {
    for (Cluster& cluster : clusters_) {
      if (sums_products(cluster) && !absorb(cluster, 0)) absorb(cluster, 1);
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
    return cluster.anchor->op == Op::Contract && cluster.stages.size() == 1 &&
           cluster.stages[0].results[0].type() == DType::F32;
  }

  /// The axes of the cluster that computes `load`, in terms of the reader's.
  std::optional<ExprMap> locate(const Expr& load) const {
    if (load.kind() != ExprKind::Load || !load.predicate().is_true() || !private_.contains(load.id())) {
      return std::nullopt;
    }
    return invert(private_.at(load.id()).member->position, {load.position().begin(), load.position().end()},
                  function_.values[load.id()].shape);
  }

  /// Takes into `mixer` the work behind its factor `which`, if that is a softmax of a contraction.
  bool absorb(Cluster& mixer, size_t which) {
    const Exprs mixed = mixer.stages[0].values;
    const Expr weights = without_float_casts(mixed[which]);
    const std::optional<ExprMap> in_rows = locate(weights);
    if (!in_rows || mixer.inner.size() != 1) return false;
    const Expr& key = mixer.inner[0];
    const auto [rows, weight] = private_.at(weights.id());
    if (rows->anchor->op != Op::Reduce || rows->inner.size() != 1 || substitute(rows->inner[0], *in_rows) != key ||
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
      const Exprs depth = make_axes(extents_of(scorer->inner), kFirstId);
      const Expr dot = variable(kFirstId, DType::F32);
      ExprMap at = *in_scorer;
      at.merge(make_substitution(scorer->inner, depth));
      at[scorer->stages[0].results[0]] = dot;

      Exprs factors = {substitute(scorer->stages[0].values[0], at), substitute(scorer->stages[0].values[1], at),
                       mixed[which], mixed[1 - which]};
      if (depends_on(factors[0], key)) std::swap(factors[0], factors[1]);
      const std::vector<Stage> stages = {
          {.inner = depth, .values = {factors[0], factors[1]}, .results = {dot}},
          {.inner = {key},
           .values = {substitute(score, {{load, substitute(product->element, at)}}), factors[3]},
           .init = {select(eq(key.extent(), 0), constant(DType::F32, 0), softmax->blind)},
           .results = mixer.stages[0].results}};
      const Exprs columns = value_axes(mixer.axes, stages);
      if (depends_on(factors[0], key) || !depends_on(factors[1], key) || columns.empty() ||
          reads_any(mixer, stages, {weights.id(), load.id()}) ||
          !accepts_(factors, compiler::product(extents_of(depth)), compiler::product(extents_of(columns)))) {
        continue;
      }
      mixer.stages = stages;
      for (Cluster* part : {scorer, rows}) {
        merge_origins(mixer.origins, part->origins);
        part->anchor = nullptr;
      }
      return true;
    }
    return false;
  }

  static bool reads_any(const Cluster& mixer, const std::vector<Stage>& stages, const std::array<int64_t, 2>& ids) {
    Exprs exprs = exprs_of({.stages = stages});
    for (const Member& member : mixer.members) exprs.push_back(member.element);
    return std::ranges::any_of(collect(exprs, ExprKind::Load),
                               [&](const Expr& load) { return std::ranges::count(ids, load.id()) != 0; });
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
