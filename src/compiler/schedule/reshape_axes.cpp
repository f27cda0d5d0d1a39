#include "compiler/schedule/reshape_axes.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/axis_splits.h"

namespace isorun::compiler::schedule {
namespace {

template <typename Kind>
class Reshaper {
 public:
  Reshaper(Kind& group, Exprs& inner) : group_(group), inner_(inner) {
    names_.avoid(group.axes);
    names_.avoid(inner);
  }

  void run() {
    for (Exprs* axes : {&group_.axes, &inner_}) {
      while (split_one(*axes)) {
      }
      for (size_t i = axes->size(); i-- > 1;) merge(*axes, i - 1);
    }
  }

 private:
  void replace(const ExprMap& replacements) {
    change_exprs(group_, [&](const Expr& e) { return substitute(e, replacements); });
  }

  bool split_one(Exprs& axes) {
    // A gather is better than an innermost loop shorter than this.
    constexpr int64_t kShortestInnermost = 8;
    const ExprMap split =
        split_divided_axis(exprs_of(group_), axes, names_, [&](const Expr& whole, const Expr& period) {
          return period.is_constant() && (whole != axes.back() || *period.as_int() >= kShortestInnermost);
        });
    if (!split.empty()) replace(split);
    return !split.empty();
  }

  void merge(Exprs& axes, size_t place) {
    const Expr high = axes[place];
    const Expr low = axes[place + 1];
    const ExprMap moved{{high, 0}, {low, high * low.extent() + low}};
    if (!std::ranges::all_of(exprs_of(group_), [&](const Expr& e) { return substitute(e, moved) == e; })) return;
    axes[place] = names_.axis(high.extent() * low.extent());
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(place) + 1);
    replace({{high, 0}, {low, axes[place]}});
  }

  Kind& group_;
  Exprs& inner_;
  FreshNames names_{FreshNames::Scope::Reshape};
};

}  // namespace

void reshape_axes(Rows& group) {
  Exprs inner = inner_axes(group);
  Reshaper(group, inner).run();
  for (Stage& stage : group.stages) {
    if (!stage.inner.empty()) stage.inner = inner;
  }
}

void reshape_axes(Contraction& group) { Reshaper(group, group.inner).run(); }

}  // namespace isorun::compiler::schedule
