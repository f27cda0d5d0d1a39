// Over the terms that meet no padding, with zero points a and b:
//
//   sum of (x - a)(w - b)  =  sum of x w  -  a * sum of w  -  b * sum of (x - a)
//
// All of it wraps in I32, so the result is exact wherever it fits.
#include "compiler/passes/byte_products.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"

namespace isorun::compiler::passes {
namespace {

using namespace tensor;

/// The places along an axis of the result, with those whose windows meet no padding taken as one.
struct BorderClasses {
  Expr axis;
  /// The class of a place, and a place of class `axis`.
  Expr of_place;
  Expr place;
};

BorderClasses classify_borders(const Expr& place, const Expr& predicate) {
  Expr inside = boolean(true);
  bool is_convex = place.extent().is_constant();
  for (const Expr& test : conjuncts_of(predicate)) {
    if (!depends_on(test, place)) continue;
    inside = inside & test;
    is_convex = is_convex && test.is(ScalarOp::Le) && operand_type(test) == DType::Index &&
                split_affine(test.operand(1) - test.operand(0), place);
  }
  constexpr int64_t kWidestBorder = 64;
  const auto is_inside = [&](int64_t at) { return substitute(inside, {{place, at}}).is_true(); };
  const int64_t count = place.extent().as_int().value_or(0);
  int64_t first = 0;
  int64_t last = count - 1;
  while (is_convex && first < std::min(last, kWidestBorder) && !is_inside(first)) ++first;
  while (is_convex && last > std::max(first, count - kWidestBorder) && !is_inside(last)) --last;
  if (!is_convex || !is_inside(first) || !is_inside(last)) return {place, place, place};
  const Expr number = axis(place.id(), count - (last - first));
  return {number, min(place, first) + max(place - last, 0), number + clamp(number - first, 0, 1) * (last - first)};
}

class Summer {
 public:
  Summer(Function& function, const Node& contraction, std::vector<Node>& nodes)
      : function_(function), origins_(contraction.origins), inner_(contraction.as<Contract>()->inner), nodes_(nodes) {
    std::erase_if(inner_, [](const Expr& axis) { return axis.is_constant(); });
  }

  /// The sum of `term` over the contraction's inner axes, where `predicate` holds.
  Expr sum_where(const Expr& term, const Expr& predicate) {
    if (predicate.is_true() || depends_on_any(term, others_of(predicate, inner_)))
      return sum(predicated(term, predicate), inner_);
    // These are weights, and only the taps of a window decide which count.
    Exprs taps;
    Exprs rest;
    for (const Expr& axis : inner_) (depends_on(predicate, axis) ? taps : rest).push_back(axis);
    const Expr by_tap = sum(term, rest);
    ExprMap to_classes;
    ExprMap from_classes;
    for (const Expr& place : others_of(predicate, inner_)) {
      const BorderClasses classes = classify_borders(place, predicate);
      to_classes[place] = classes.place;
      if (!classes.axis.is_constant()) from_classes[classes.axis] = classes.of_place;
    }
    return substitute(sum(predicated(by_tap, substitute(predicate, to_classes)), taps), from_classes);
  }

 private:
  static Exprs others_of(const Expr& e, const Exprs& excluded) {
    Exprs axes = collect(e, ExprKind::Axis);
    std::erase_if(axes, [&](const Expr& axis) { return std::ranges::count(excluded, axis) > 0; });
    std::ranges::sort(axes, {}, &Expr::id);
    return axes;
  }

  /// A Load of the sums of `term` over `inner`. Those of known weights are taken now.
  Expr sum(const Expr& term, const Exprs& inner) {
    const Exprs outer = others_of(term, inner);
    const ValueId result = add_value(function_, DType::I32, extents_of(outer));
    Exprs all = outer;
    all.insert(all.end(), inner.begin(), inner.end());
    const ConstantPtr terms = constant_over(function_, all, term);
    if (terms && terms->is_known() && terms->elements() > 0) {
      function_.values[result].constant = add_rows(*terms, *product(extents_of(inner)).as_int());
    } else {
      const Exprs axes = make_axes(extents_of(all));
      const auto split = axes.begin() + std::ssize(outer);
      const Exprs values = {substitute(term, all, axes)};
      const auto [first, second] = combiner_parameters(values);
      nodes_.push_back(
          {Reduce{
               {axes.begin(), split}, {split, axes.end()}, values, {constant(DType::I32, 0)}, {first[0] + second[0]}},
           {result},
           origins_});
    }
    return load_of(function_, result, outer);
  }

  static ConstantPtr add_rows(const Constant& terms, int64_t length) {
    std::vector<uint32_t> words(terms.elements());
    terms.write_to(std::as_writable_bytes(std::span(words)));
    std::vector<uint32_t> sums;
    for (auto row = words.begin(); row != words.end(); row += length) sums.push_back(std::reduce(row, row + length));
    return Constant::stored(DType::I32, Bytes::copy_of(std::as_bytes(std::span(sums))));
  }

  Function& function_;
  std::vector<int> origins_;
  Exprs inner_;
  std::vector<Node>& nodes_;
};

}  // namespace

Expr multiply_bytes(Function& function, Node& contraction, const std::array<ByteFactor, 2>& factors,
                    std::vector<Node>& nodes) {
  const auto& [x, w] = factors;
  Summer summer(function, contraction, nodes);
  const Expr both = x.predicate & w.predicate;
  const auto guarded = [](const ByteFactor& factor) {
    return cast(DType::I32, predicated(factor.steps, factor.predicate));
  };
  Expr excess = constant(DType::I32, 0);
  if (x.zero.as_int() != 0) excess = x.zero * summer.sum_where(guarded(w), both);
  if (w.zero.as_int() != 0) excess = excess + w.zero * summer.sum_where(guarded(x) - x.zero, both);
  Contract& op = *contraction.as<Contract>();
  op.lhs = predicated(x.steps, x.predicate);
  op.rhs = predicated(w.steps, w.predicate);
  return excess;
}

}  // namespace isorun::compiler::passes
