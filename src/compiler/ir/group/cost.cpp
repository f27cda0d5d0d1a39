// The work of a group, for profiles.
#include <algorithm>

#include "base/overloaded.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/group/ir.h"

namespace isorun::compiler::group {
namespace {

Expr points_of(const Exprs& axes) { return product(extents_of(axes)); }

bool is_arithmetic(const Expr& e) {
  if (e.kind() != ExprKind::Scalar) return e.kind() == ExprKind::Math;
  return !e.is(ScalarOp::Select) && !e.is(ScalarOp::Cast) && !e.is(ScalarOp::Bitcast);
}

int flops_in(const Exprs& exprs) {
  int flops = 0;
  visit(exprs, [&](const Expr& e) {
    flops += is_arithmetic(e) && is_float(e.type()) ? 1 : 0;
    return true;
  });
  return flops;
}

/// The steps of each pass that a group makes at one point.
Exprs steps_of(const Group& group) {
  return std::visit(Overloaded{[](const Rows& rows) {
                                 Exprs steps;
                                 for (const Stage& stage : rows.stages) steps.push_back(points_of(stage.inner));
                                 return steps;
                               },
                               [](const Attention& attention) {
                                 return Exprs{points_of(attention.head_axes), points_of({attention.key_axis})};
                               },
                               [](const Scan& scan) { return Exprs{points_of(scan.stage.inner)}; },
                               [](const Sort& sort) { return Exprs{points_of({sort.along})}; },
                               [](const Chain& chain) { return Exprs{points_of(chain.product.inner)}; },
                               [](const Cascade& cascade) { return steps_of(links_of(cascade).back()); },
                               [](const auto& kind) { return Exprs{points_of(kind.inner)}; }},
                    group);
}

}  // namespace

Expr count_flops(const Group& group) {
  if (const std::vector<Group> links = links_of(group); !links.empty()) {
    Expr flops = 0;
    for (const Group& link : links) flops = flops + count_flops(link);
    return flops;
  }
  if (const auto* attention = std::get_if<Attention>(&group)) {
    const Exprs columns = value_axes(*attention);
    Expr scores = attention->key_axis.extent();
    for (const Expr& axis : attention->axes)
      scores = std::ranges::count(columns, axis) == 0 ? scores * axis.extent() : scores;
    return 2 * scores * (points_of(attention->head_axes) + points_of(columns));
  }
  Expr per_point = 0;
  if (const auto* rows = std::get_if<Rows>(&group)) {
    for (const Stage& stage : rows->stages)
      per_point = per_point + points_of(stage.inner) * flops_in(exprs_of(Rows{.stages = {stage}}));
  } else if (const auto* contraction = std::get_if<Contraction>(&group)) {
    per_point = points_of(contraction->inner) * (2 + flops_in({contraction->lhs, contraction->rhs})) +
                flops_in(exprs_of(Serial{.stores = contraction->epilogue}));
  } else {
    per_point = product(steps_of(group)) * flops_in(exprs_of(group));
  }
  return per_point * points_of(axes_of(group));
}

Expr count_bytes(const Group& group) {
  // A gather reads no more of its table than the group has points.
  Expr longest = 1;
  for (const Expr& steps : steps_of(group)) longest = max(longest, steps);
  const Expr points = points_of(axes_of(group)) * longest;
  Expr bytes = 0;
  for (const Buffer& buffer : buffers_of(group)) {
    bytes = bytes + (estimate(points) < estimate(buffer.elements) ? points : buffer.elements) * byte_size(buffer.type);
  }
  return bytes;
}

}  // namespace isorun::compiler::group
