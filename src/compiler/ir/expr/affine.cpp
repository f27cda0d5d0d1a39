#include "compiler/ir/expr/affine.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compiler/ir/expr/polynomial.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

/// As typical_stride, taking an index that is looked up along `axis` to move by one with it.
int64_t nominal_stride(const Expr& address, const Expr& axis) {
  ExprMap looked_up;
  visit(address, [&](const Expr& e) {
    if (!e.is(ScalarOp::Cast) || !e.contains(ExprKind::Load)) return e.contains(ExprKind::Load);
    looked_up[e] = cast(e.type(), depends_on(e, axis) ? axis : 0);
    return false;
  });
  return typical_stride(substitute(address, looked_up), axis);
}

}  // namespace

std::optional<Affine> split_affine(const Expr& e, const Expr& axis) {
  const Polynomial sum(e);
  Polynomial base(sum.offset);
  Polynomial stride;
  for (const Term& term : sum.terms) {
    if (!depends_on(term.monomial, axis)) {
      base.terms.push_back(term);
      continue;
    }
    Exprs factors(factors_of(term.monomial).begin(), factors_of(term.monomial).end());
    const auto found = std::ranges::find(factors, axis);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
    const Expr rest = product(factors);
    if (depends_on(rest, axis)) return std::nullopt;
    stride.add(rest, term.coefficient);
  }
  return Affine{base.build(), stride.build()};
}

int64_t known_divisor(const Expr& e) {
  if (e.kind() != ExprKind::Sum && e.tree_size() > kMostPositionSize) return 1;
  if (e.is(ScalarOp::Min) || e.is(ScalarOp::Max) || e.is(ScalarOp::Select)) {
    return std::gcd(known_divisor(e.operands().end()[-2]), known_divisor(e.operands().back()));
  }
  if (e.kind() != ExprKind::Sum && !e.is_constant()) return 1;
  int64_t divisor = e.offset() == Interval{}.low ? 1 : e.offset();
  for (size_t i = 0; i < e.operands().size(); ++i) {
    const int64_t scale = magnitude(e.coefficients()[i]);
    int64_t multiple = 0;
    if (__builtin_mul_overflow(scale, known_divisor(e.operand(i)), &multiple)) multiple = scale;
    divisor = std::gcd(divisor, multiple);
  }
  return std::abs(divisor);
}

Expr linearize(std::span<const Expr> position, std::span<const Expr> shape) {
  ISORUN_ASSERT(position.size() == shape.size());
  Expr offset = 0;
  for (size_t i = 0; i < shape.size(); ++i) offset = offset * shape[i] + position[i];
  return offset;
}

Exprs delinearize(const Expr& offset, std::span<const Expr> shape) {
  Exprs position(shape.size(), 0);
  const auto outermost = std::ranges::find_if(shape, [](const Expr& extent) { return extent.as_int() != 1; });
  const auto first = static_cast<size_t>(outermost - shape.begin());
  Expr rest = offset;
  for (size_t i = shape.size(); i-- > first;) {
    position[i] = i == first ? rest : floor_mod(rest, shape[i]);
    if (i != first) rest = floor_div(rest, shape[i]);
  }
  return position;
}

Exprs extents_of(std::span<const Expr> axes) {
  Exprs extents;
  for (const Expr& axis : axes) extents.push_back(axis.is_constant() ? Expr(1) : axis.extent());
  return extents;
}

Exprs joined(Exprs first, const Exprs& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Exprs make_axes(std::span<const Expr> shape, int64_t first_id) {
  Exprs axes;
  for (const Expr& extent : shape) axes.push_back(axis(first_id++, extent));
  return axes;
}

int64_t typical_stride(const Expr& address, const Expr& axis) {
  if (!depends_on(address, axis)) return 0;
  if (const auto affine = split_affine(address, axis)) return magnitude(estimate(affine->stride));

  // Take one step in the middle of the domain, away from clamps and padding. A step that moves nothing, as in
  // upsampling, gives way to the mean step.
  const auto at = [&](int64_t place) {
    return transform(address, ExprKind::Axis,
                     [&](const Expr& e) { return Expr(e == axis ? place : estimate(e.extent()) / 2); });
  };
  const int64_t extent = std::max<int64_t>(estimate(axis.extent()), 2);
  const int64_t middle = (extent - 1) / 2 / 2 * 2;
  const Expr step = at(middle + 1) - at(middle);
  if (step.contains(ExprKind::Load)) return kMaxExtent;
  if (const int64_t distance = magnitude(estimate(step)); distance != 0) return distance;
  return std::max<int64_t>(magnitude(estimate(at(extent - 1) - at(0))) / (extent - 1), 1);
}

void sort_by_stride(Exprs& axes, const Expr& address) {
  std::vector<std::pair<int64_t, Expr>> keyed;
  for (const Expr& axis : axes) {
    const int64_t stride = nominal_stride(address, axis);
    keyed.emplace_back(stride == 0 ? INT64_MAX : stride, axis);
  }
  std::ranges::stable_sort(keyed, std::greater{}, [](const auto& each) { return each.first; });
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = keyed[i].second;
}

}  // namespace isorun::compiler
