#include "compiler/schedule/reproducible/chains.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

Expr terms_of(const Contraction& group) { return product(extents_of(group.inner)); }

/// The sum of one chain at a point.
Expr sum_chain(Writer& writer, const Contraction& group, const Point& point, const Expr& chain) {
  const DType type = group.accumulator.type();
  const Stage operands{.values = {cast(type, group.lhs), cast(type, group.rhs)}};
  const auto add_term = [&](const ExprMap& at, const Exprs& sum) {
    const Exprs factors = instantiate(operands, at, point.valid).values;
    return writer.compute({mul_add(factors[0], factors[1], sum[0])});
  };
  const Exprs zero = {constant(type, 0)};
  if (terms_of(group).interval().high <= kChainLength)
    return run_in_order(writer, group.inner, point.at, zero, point.lanes, add_term)[0];

  // A GPU's thread waits for each load, unless several are in flight.
  const int unroll = writer.target().has_workgroups() && !emulates_all_floats(writer.target()) ? 16 : 0;
  const Expr first = chain * kChainLength;
  const auto trip = [&](const Expr& i, const Exprs& sum) {
    return add_term(with_flat(point.at, group.inner, first + i), sum);
  };
  return writer.fold(part_of(terms_of(group), first, kChainLength), zero, point.lanes, trip, unroll)[0];
}

/// Adds a launch that adds up `count` sums at each point, and does the epilogue.
void finish_points(const Contraction& group, const Exprs& work, const Expr& count, const std::string& name,
                   const Target& target, Plan& plan, FunctionRef<Expr(Writer&, const Point&, const Expr&)> sum) {
  for_each_point(
      {plan.buffers, group.axes, work, group.epilogue}, target, plan, name, [&](Writer& writer, const Point& point) {
        const auto add = [&](const Expr& i, const Exprs& total) { return Exprs{total[0] + sum(writer, point, i)}; };
        const Exprs total = count.as_int() == 1
                                ? Exprs{sum(writer, point, 0)}
                                : writer.fold(count, {constant(group.accumulator.type(), 0)}, point.lanes, add);
        writer.store(instantiate(group.epilogue, with(point.at, {group.accumulator}, total), point.valid));
      });
}

/// Lays the constants out along the last axis, which neighbouring lanes and threads take.
Contraction with_packed_constants(Contraction group, Plan& plan) {
  if (group.axes.empty()) return group;
  Rows operands{plan.buffers, group.axes, {{.inner = group.inner, .values = {group.lhs, group.rhs}}}};
  pack_constants_along(operands, group.axes.back(), plan);
  group.lhs = operands.stages[0].values[0];
  group.rhs = operands.stages[0].values[1];
  return group;
}

/// Carries the accumulators of the present chain, the totals of the earlier ones, and the chain's steps so far.
class ChainedMultiplier final : public TileMultiplier {
 public:
  ChainedMultiplier(std::unique_ptr<TileMultiplier> inner, int64_t steps, Writer& writer)
      : inner_(std::move(inner)), steps_(steps), writer_(writer) {}

  Exprs zeros() override { return state_of(inner_->zeros(), inner_->zeros(), int_constant(DType::I32, 0)); }

  Exprs add_product(const std::array<SharedTile, 2>& operands, const Exprs& state) override {
    const Expr steps = state.back() + 1;
    const Exprs next = state_of(inner_->add_product(operands, part(state, 0)), part(state, 1), steps);
    const auto restart = [&] {
      // A loop of one trip keeps the additions from being hoisted out of the branch.
      return writer_.ir().loop(
          writer_.ir().index(1), writer_.values(next), [&](kernel::Value, const kernel::Values& held) {
            return writer_.values(state_of(inner_->zeros(), totals(writer_.wrap(held)), int_constant(DType::I32, 0)));
          });
    };
    return writer_.wrap(
        writer_.ir().branch(writer_.value(eq(steps, steps_)), restart, [&] { return writer_.values(next); }));
  }

  void store(const Exprs& state, const SharedTile& tile) override { inner_->store(totals(state), tile); }

 private:
  static Exprs state_of(Exprs chain, const Exprs& totals, const Expr& steps) {
    chain.insert(chain.end(), totals.begin(), totals.end());
    return appended(std::move(chain), steps);
  }

  static Exprs part(const Exprs& state, ptrdiff_t which) {
    const ptrdiff_t count = std::ssize(state) / 2;
    return {state.begin() + which * count, state.begin() + (which + 1) * count};
  }

  static Exprs totals(const Exprs& state) {
    Exprs sums = part(state, 1);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] + state[i];
    return sums;
  }

  std::unique_ptr<TileMultiplier> inner_;
  int64_t steps_;
  Writer& writer_;
};

}  // namespace

bool needs_chains(DType type, const Target& target) { return is_reproducible(target) && is_float(type); }

bool needs_several_chains(DType type, const Expr& terms, const Target& target) {
  return needs_chains(type, target) && terms.interval().high > kChainLength;
}

void sum_in_chains(const Contraction& given, const Target& target, Plan& plan, bool may_pack) {
  const Contraction group = may_pack ? with_packed_constants(given, plan) : given;
  const int64_t most_terms = terms_of(group).interval().high;
  const Expr chains = most_terms <= kChainLength ? 1 : ceil_div(terms_of(group), kChainLength);
  const bool has_few_points = estimate(product(extents_of(group.axes))) < int64_t{1024} * target.compute_units;
  if (most_terms <= kChainLength || !target.has_workgroups() ||
      (!has_few_points && most_terms <= trips_per_launch(target))) {
    return finish_points(
        group, group.inner, chains, "chains", target, plan,
        [&](Writer& writer, const Point& point, const Expr& i) { return sum_chain(writer, group, point, i); });
  }

  const Expr chain = plan.names.axis(chains);
  Exprs axes = group.axes;
  axes.insert(axes.begin(), chain);
  const int partials = plan.add_temporary(group.accumulator.type(), product(extents_of(axes)));
  const Expr address = linearize(axes, extents_of(axes));
  for_each_point({.buffers = plan.buffers, .axes = axes}, target, plan, "chains",
                 [&](Writer& writer, const Point& point) {
                   writer.store(partials, substitute(address, point.at),
                                sum_chain(writer, group, point, substitute(chain, point.at)));
                 });
  add_up_chains(group, chain, plan.load(partials, address), target, plan);
}

void add_up_chains(const Contraction& group, const Expr& chain, const Expr& partial, const Target& target, Plan& plan) {
  finish_points(
      group, {chain}, extents_of({&chain, 1})[0], "add_chains", target, plan,
      [&](Writer& writer, const Point& point, const Expr& i) {
        return writer.compute({predicated(substitute(partial, with(point.at, {chain}, {i})), point.valid)})[0];
      });
}

void align_with_chains(Contraction& group) {
  if (group.inner.size() < 2) return;
  FreshNames names(FreshNames::Scope::Reshape);
  names.avoid(group.axes);
  names.avoid(group.inner);
  Exprs shape = extents_of(group.inner);
  const int64_t run = std::gcd(known_divisor(shape.back()), kChainLength);
  shape.back() = floor_div(shape.back(), run);
  Exprs aligned = {names.axis(product(shape)), names.axis(run)};
  Exprs position = delinearize(aligned[0], shape);
  position.back() = position.back() * run + aligned[1];
  for (Expr* operand : {&group.lhs, &group.rhs}) *operand = substitute(*operand, group.inner, position);
  std::erase_if(aligned, [](const Expr& axis) { return axis.is_constant(); });
  group.inner = std::move(aligned);
}

std::unique_ptr<TileMultiplier> restart_chains(std::unique_ptr<TileMultiplier> multiplier, int64_t steps,
                                               Writer& writer) {
  return std::make_unique<ChainedMultiplier>(std::move(multiplier), steps, writer);
}

}  // namespace isorun::compiler::schedule
