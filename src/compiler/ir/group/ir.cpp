#include "compiler/ir/group/ir.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::group {
namespace {

template <typename StageType>
void for_each_expr(StageType& stage, const auto& see) {
  for (auto* list : {&stage.values, &stage.init, &stage.combine}) {
    for (auto& e : *list) see(e);
  }
  if (stage.weight_scale.defined()) see(stage.weight_scale);
  for (auto& store : stage.stores) {
    see(store.address);
    see(store.value);
    see(store.condition);
  }
}

Exprs exprs_of(const Stage& stage) {
  Exprs exprs;
  for_each_expr(stage, [&](const Expr& e) { exprs.push_back(e); });
  return exprs;
}

Hash add_list(Hash hash, const Exprs& list) {
  for (const Expr& e : list) hash = combine(hash, e.hash());
  return combine(hash, list.size());
}

}  // namespace

Exprs exprs_of(const Group& group) {
  Exprs exprs;
  for (const Stage& stage : group.stages) for_each_expr(stage, [&](const Expr& e) { exprs.push_back(e); });
  return exprs;
}

void change_exprs(Group& group, FunctionRef<Expr(const Expr&)> change) {
  for (Stage& stage : group.stages) for_each_expr(stage, [&](Expr& e) { e = change(e); });
}

Exprs value_axes(const Exprs& axes, const std::vector<Stage>& stages) {
  Exprs found;
  for (const Expr& axis : axes) {
    const auto varies = [&](const Expr& e) { return depends_on(e, axis); };
    if (varies(stages[1].values[1]) && !varies(stages[1].values[0]) && std::ranges::none_of(stages[0].values, varies)) {
      found.push_back(axis);
    }
  }
  return found;
}

Group contraction_as_rows(Group group) {
  Stage& sum = group.stages[0];
  const DType type = sum.results[0].type();
  sum.values = {cast(type, sum.values[0]) * cast(type, sum.values[1])};
  sum.weight_scale = {};
  sum.init = {constant(type, 0)};
  sum.combine = {variable(0, type) + variable(1, type)};
  group.kind = GroupKind::Rows;
  return group;
}

Expr count_flops(const Group& group) {
  if (group.kind == GroupKind::Attention) {
    const Exprs columns = value_axes(group.axes, group.stages);
    Expr scores = group.stages[1].inner[0].extent();
    for (const Expr& axis : group.axes)
      scores = std::ranges::count(columns, axis) == 0 ? scores * axis.extent() : scores;
    return 2 * scores * (product(extents_of(group.stages[0].inner)) + product(extents_of(columns)));
  }
  Expr per_point = 0;
  for (const Stage& stage : group.stages) {
    int operations = group.kind == GroupKind::Contract && !stage.results.empty() ? 2 : 0;
    visit(exprs_of(stage), [&](const Expr& e) {
      const bool computes = e.kind() == ExprKind::Math || (e.kind() == ExprKind::Scalar && e.op() < ScalarOp::Select);
      operations += computes && is_float(e.type()) ? 1 : 0;
      return true;
    });
    per_point = per_point + product(extents_of(stage.inner)) * operations;
  }
  return per_point * product(extents_of(group.axes));
}

Expr count_bytes(const Group& group) {
  // A gather reads no more of its table than the group has points.
  Expr longest = 1;
  for (const Stage& stage : group.stages) longest = max(longest, product(extents_of(stage.inner)));
  const Expr points = product(extents_of(group.axes)) * longest;
  Expr bytes = 0;
  for (const Buffer& buffer : group.buffers) {
    bytes = bytes + (estimate(points) < estimate(buffer.elements) ? points : buffer.elements) * byte_size(buffer.type);
  }
  return bytes;
}

Hash hash_of(const Group& group) {
  Hash hash = add_list({static_cast<uint64_t>(group.kind), group.buffers.size()}, group.axes);
  for (const Buffer& buffer : group.buffers) {
    hash = combine(combine(hash, buffer.elements.hash()), Hash{static_cast<uint64_t>(buffer.type), buffer.constant});
  }
  for (const Stage& stage : group.stages) {
    hash = add_list(add_list(add_list(hash, stage.inner), stage.results), exprs_of(stage));
    for (const Store& store : stage.stores) hash = combine(hash, store.buffer);
    hash = combine(hash, stage.kept);
  }
  return hash;
}

std::string to_string(const Group& group) {
  constexpr std::array<std::string_view, 7> kNames = {"rows",    "contract", "scan",     "sort",
                                                      "scatter", "serial",   "attention"};
  const auto domain = [](const Exprs& axes) {
    return join(axes, ", ", [](const Expr& axis) {
      return format("{} < {}", to_string(axis), to_string(extents_of({&axis, 1})[0]));
    });
  };
  std::string text = format("{} ({})\n", kNames.at(static_cast<size_t>(group.kind)), domain(group.axes));
  for (size_t i = 0; i < group.buffers.size(); ++i) {
    const Buffer& buffer = group.buffers[i];
    text += format("  %{}: {}[{}]{}\n", i, to_string(buffer.type), to_string(buffer.elements),
                   buffer.constant ? " constant" : "");
  }
  for (const Stage& stage : group.stages) {
    text += format("  stage ({})\n", domain(stage.inner));
    if (!stage.values.empty()) {
      text += format("    {} = {} from {} by {}\n", to_string(stage.results), to_string(stage.values),
                     to_string(stage.init), to_string(stage.combine));
    }
    for (const Store& store : stage.stores) {
      text += format("    %{}[{}] <- {}{}\n", store.buffer, to_string(store.address), to_string(store.value),
                     store.condition.is_true() ? "" : " if " + to_string(store.condition));
    }
  }
  return text;
}

int weight_of(std::span<const Expr> exprs) {
  constexpr int kMathWeight = 16;
  // More than any pass adds to.
  constexpr int kIntricateWeight = 512;
  int weight = 0;
  visit(exprs, [&](const Expr& e) {
    if (e.is_host_value() || e.kind() < ExprKind::Load) return false;
    weight += e.kind() == ExprKind::Math ? kMathWeight : 1;
    if (e.type() == DType::Index && !e.contains(ExprKind::Load) && e.tree_size() > kMostPositionSize) {
      weight += kIntricateWeight;
      return false;
    }
    return true;
  });
  return weight;
}

}  // namespace isorun::compiler::group
