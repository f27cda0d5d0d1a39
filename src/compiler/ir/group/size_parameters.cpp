#include "compiler/ir/group/size_parameters.h"

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::group {
namespace {

/// Symbol -1 counts the rounds of a launch.
constexpr int64_t kFirstParameter = -2;

/// A size of which the simplifier knows nothing but its interval, so that nothing is lost by hiding it.
bool is_opaque(const Expr& e) {
  return e.type() == DType::Index && e.is_host_value() && (e.kind() == ExprKind::Symbol || e.is(ScalarOp::Select));
}

}  // namespace

ParametricGroup parametrize_sizes(Group group) {
  const Exprs exprs = exprs_of(group);
  Exprs axes;
  for_each_axis(group, [&](Expr& axis) { axes.push_back(axis); });
  for (const Expr& axis : collect(exprs, ExprKind::Axis)) axes.push_back(axis);

  Exprs roots = extents_of(axes);
  for (const Buffer& buffer : buffers_of(group)) roots.push_back(buffer.elements);
  roots.insert(roots.end(), exprs.begin(), exprs.end());
  ExprMap arguments;
  ExprMap replacements;
  visit(roots, [&](const Expr& e) {
    if (!e.contains(ExprKind::Symbol)) return false;
    if (!is_opaque(e)) return true;
    const Expr parameter = symbol(kFirstParameter - std::ssize(arguments), e.interval(), estimate(e));
    arguments.emplace(parameter, e);
    replacements.emplace(e, parameter);
    return false;
  });
  if (arguments.empty()) return {std::move(group), {}};

  for (const Expr& old : axes) {
    if (!old.is_constant()) replacements.emplace(old, axis(old.id(), substitute(old.extent(), replacements)));
  }
  const auto replace = [&](const Expr& e) { return substitute(e, replacements); };
  change_exprs(group, replace);
  for (Buffer& buffer : buffers_of(group)) buffer.elements = replace(buffer.elements);
  for_each_axis(group, [&](Expr& axis) { axis = replace(axis); });
  return {std::move(group), std::move(arguments)};
}

}  // namespace isorun::compiler::group
