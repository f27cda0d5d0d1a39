#include "compiler/schedule/stages.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {

namespace {

Expr place(const Expr& e, const ExprMap& replacements, const Expr& valid) {
  const Expr placed = substitute(e, replacements);
  if (valid.is_true()) return placed;
  return transform(placed, ExprKind::Load, [&](const Expr& source) { return predicated(source, valid); });
}

}  // namespace

Stage instantiate(const Stage& stage, const ExprMap& replacements, const Expr& valid) {
  Stage step = stage;
  for (Expr& e : step.init) e = substitute(e, replacements);
  for (size_t i = 0; i < step.values.size(); ++i) {
    step.values[i] = place(step.values[i], replacements, valid);
    if (i < step.init.size()) step.values[i] = select(valid, step.values[i], step.init[i]);
  }
  step.stores = instantiate(std::move(step.stores), replacements, valid);
  return step;
}

Stores instantiate(Stores stores, const ExprMap& replacements, const Expr& valid) {
  for (Store& store : stores) {
    for (Expr* e : {&store.address, &store.value, &store.condition}) *e = place(*e, replacements, valid);
    store.condition = store.condition & valid;
  }
  return stores;
}

ExprMap with(ExprMap replacements, const Exprs& axes, const Exprs& position) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].is_constant()) replacements[axes[i]] = position.at(i);
  }
  return replacements;
}

ExprMap with_flat(ExprMap replacements, const Exprs& axes, const Expr& flat) {
  return with(std::move(replacements), axes, delinearize(flat, extents_of(axes)));
}

Exprs appended(Exprs list, const Expr& e) {
  list.push_back(e);
  return list;
}

Expr part_of(const Expr& total, const Expr& start, int64_t most) {
  return known_divisor(total) % most == 0 ? Expr(most) : min(total - start, most);
}

bool is_light(const Stores& epilogue) {
  constexpr int kMostOperations = 16;
  Exprs values;
  for (const Store& store : epilogue) values.push_back(store.value);
  return operation_count(values) <= kMostOperations;
}

Exprs combine_tuples(const Exprs& combiner, const Exprs& first, const Exprs& second) {
  Exprs combined = apply_combiner(combiner, first, second);
  for (size_t i = 0; i < combined.size(); ++i) {
    const Expr e = combined[i];
    const bool sums_product =
        is_float(e.type()) && e.is(ScalarOp::Add) && e.operand(1) == second[i] && second[i].is(ScalarOp::Mul);
    if (sums_product) combined[i] = mul_add(second[i].operand(0), second[i].operand(1), e.operand(0));
  }
  return combined;
}

Exprs run_step(Writer& writer, const Stage& step, const Exprs& folded) {
  writer.store(step.stores);
  const auto combine = is_reproducible(writer.target()) ? apply_combiner : combine_tuples;
  return writer.compute(combine(step.combine, folded, step.values));
}

int64_t most_unrolled(const Target& target) { return emulates_all_floats(target) ? 1 : kMostUnrolled; }

Exprs run_in_order(Writer& writer, const Exprs& axes, const ExprMap& at, const Exprs& folded, int lanes,
                   FunctionRef<Exprs(const ExprMap&, const Exprs&)> step, int64_t unrolled) {
  if (axes.empty()) return step(at, folded);
  const Exprs rest(axes.begin() + 1, axes.end());
  const auto trip = [&](const Expr& i, const Exprs& carried) {
    return run_in_order(writer, rest, with(at, {axes[0]}, {i}), carried, lanes, step, unrolled);
  };
  const Exprs extents = extents_of(axes);
  const auto steps = product(extents).as_int();
  if (!steps || *steps > std::min(unrolled, most_unrolled(writer.target())) || *steps == 0)
    return writer.fold(extents[0], folded, lanes, trip);
  Exprs carried = folded;
  for (int64_t i = 0; i < *extents[0].as_int(); ++i) carried = trip(i, carried);
  return carried;
}

Exprs combine_lanes(Writer& writer, const Exprs& combiner, const Exprs& tuple) {
  kernel::Values values = writer.values(tuple);
  int lanes = 1;
  for (const kernel::Value value : values) lanes = std::max(lanes, writer.ir().type(value).lanes);
  const auto part = [&](int first, int count) {
    Exprs parts;
    for (const kernel::Value value : values) {
      parts.push_back(writer.wrap(writer.ir().extract(writer.ir().splat(value, lanes), first, count)));
    }
    return parts;
  };
  std::vector<Exprs> odd_lanes;
  for (; lanes > 1; lanes /= 2) {
    if (lanes % 2 != 0) odd_lanes.push_back(part(lanes - 1, 1));
    const Exprs low = part(0, lanes / 2);
    values = writer.values(combine_tuples(combiner, low, part(lanes / 2, lanes / 2)));
  }
  Exprs result = writer.wrap(values);
  for (const Exprs& odd : odd_lanes) result = writer.compute(combine_tuples(combiner, result, odd));
  return result;
}

int shuffle_reach(Writer& writer) {
  const Target& target = writer.target();
  const bool has_whole_subgroups = writer.ir().kernel().threads % target.subgroup_size == 0;
  return target.has(feature::kSubgroupShuffle) && has_whole_subgroups ? target.subgroup_size : 1;
}

Exprs shuffle_xor(Writer& writer, const Exprs& tuple, int distance) {
  kernel::Builder& ir = writer.ir();
  Exprs other;
  for (const kernel::Value value : writer.values(tuple)) {
    const kernel::Type type = ir.type(value);
    kernel::Values parts;
    for (int lane = 0; lane < type.lanes; ++lane) {
      parts.push_back(ir.append({.op = kernel::Op::ShuffleXor,
                                 .attribute = kernel::XorDistance{distance},
                                 .operands = {ir.extract(value, lane)}},
                                {{type.element}})[0]);
    }
    other.push_back(writer.wrap(ir.build(parts)));
  }
  return other;
}

bool runs_along_rows(const Rows& group) {
  return runs_along_rows(group.buffers, group.axes, inner_axes(group), exprs_of(group));
}

bool runs_along_rows(const Buffers& buffers, const Exprs& axes, const Exprs& inner, const Exprs& exprs) {
  if (inner.empty()) return false;
  if (axes.empty()) return true;
  // Each access votes for the axes it is contiguous along, by the share of a vector that they fill. Beside long rows,
  // those made once for each row do not matter.
  constexpr int64_t kLongRow = 64;
  const bool has_long_rows = estimate(product(extents_of(inner))) >= kLongRow;
  const auto votes = [&](const Expr& axis) {
    int64_t total = 0;
    for (const Expr& load : collect(exprs, ExprKind::Load)) {
      const bool counts = !buffers[load.id()].constant || load.position()[0].contains(ExprKind::Load);
      if (has_long_rows && !depends_on_any(load, inner)) continue;
      if (counts && typical_stride(load.position()[0], axis) == 1) ++total;
    }
    constexpr int64_t kFull = 16;
    return (8 * total + 1) * std::min(estimate(axis.extent()), kFull);
  };
  return votes(inner.back()) > votes(axes.back());
}

void pack_constants_along(Rows& group, const Expr& axis, Plan& plan) {
  ExprMap packed;
  for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
    if (!is_packable(plan.buffers, load) || typical_stride(load.position()[0], axis) == 0) continue;
    if (const auto affine = split_affine(load.position()[0], axis); affine && affine->stride.as_int() == 1) continue;
    Exprs axes;
    for (const Exprs& list : {inner_axes(group), group.axes}) {
      for (const Expr& other : list) {
        if (other != axis && depends_on(load, other)) axes.push_back(other);
      }
    }
    axes.push_back(axis);
    const Exprs shape = extents_of(axes);
    if (*product(shape).as_int() > 2 * estimate(plan.buffers[load.id()].elements)) continue;
    packed[load] = plan.load(plan.add_packing(axes, load), linearize(axes, shape));
  }
  change_exprs(group, [&](const Expr& e) { return substitute(e, packed); });
  group.buffers = plan.buffers;
}

ContractAxes classify_axes(const Contraction& group) {
  ContractAxes axes;
  for (const Expr& axis : group.axes) {
    const bool in_first = depends_on(group.lhs, axis);
    const bool in_second = depends_on(group.rhs, axis);
    (!in_second ? axes.rows : in_first ? axes.batch : axes.columns).push_back(axis);
  }
  return axes;
}

int64_t typical_size(const Expr& size, int64_t least_if_dynamic) {
  return std::max<int64_t>(estimate(size), size.is_constant() ? 1 : least_if_dynamic);
}

}  // namespace isorun::compiler::schedule
