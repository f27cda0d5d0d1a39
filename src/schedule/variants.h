#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "base/function_ref.h"
#include "expr/rewrite.h"

/// Kernels for open sizes: a few, each the best over a range, among which the host chooses.
namespace isorun::schedule {

/// A way to do a job, and the sizes that it is for: `applies` is a host value.
template <typename Choice>
struct Variant {
  Choice choice;
  Expr applies = boolean(true);
};

inline int64_t typical_size(const Expr& size) { return std::max<int64_t>(estimate(size), 1); }

/// Typical values of a count of matrices and of their rows, changed so that there are `scale` times the rows in all.
/// More work is taken to come from a larger batch, and less from fewer rows.
inline std::array<int64_t, 2> scaled_sizes(const Expr& batch, const Expr& rows, double scale) {
  std::array<int64_t, 2> sizes = {typical_size(batch), typical_size(rows)};
  int64_t& open = sizes[batch.is_constant() || (scale < 1 && !rows.is_constant()) ? 1 : 0];
  open = std::max<int64_t>(std::llround(static_cast<double>(open) * scale), 1);
  return sizes;
}

/// Variants of which exactly one applies at any value of `work`. `best` gives the choice for a multiple of the typical
/// work, and `cost` what a choice takes there.
template <typename Choice>
std::vector<Variant<Choice>> choose_variants(const Expr& work, FunctionRef<Choice(double)> best,
                                             FunctionRef<double(const Choice&, double)> cost) {
  const Choice usual = best(1);
  if (work.is_constant()) return {{usual}};
  constexpr double kWorthAKernel = 1.08;
  const auto typical = static_cast<double>(typical_size(work));

  // Each entry is a choice and the least work that it takes.
  std::vector<std::pair<Choice, int64_t>> ladder = {{usual, 0}};
  constexpr double kSmall = 0.25;
  // A size whose typical value is 1 cannot be less.
  if (std::ranges::any_of(collect(work, ExprKind::Symbol), [](const Expr& size) { return size.hint() > 1; })) {
    const Choice small = best(kSmall);
    if (cost(usual, kSmall) > kWorthAKernel * cost(small, kSmall)) {
      const double most = cost(small, 2 * kSmall) < cost(usual, 2 * kSmall) ? 2 * kSmall : kSmall;
      ladder = {{small, 0}, {usual, static_cast<int64_t>(typical * most) + 1}};
    }
  }
  double last_scale = 1;
  for (const double scale : {2, 4, 8, 16, 32}) {
    const Choice larger = best(scale);
    const Choice previous = ladder.back().first;
    if (cost(previous, scale) < kWorthAKernel * cost(larger, scale)) continue;
    double least = scale;
    while (least - 1 > last_scale && cost(larger, least - 1) < cost(previous, least - 1)) --least;
    ladder.emplace_back(larger, static_cast<int64_t>(typical * (least - 0.5)));
    last_scale = scale;
  }

  std::vector<Variant<Choice>> variants;
  for (size_t i = 0; i < ladder.size(); ++i) {
    const Expr is_below_next = i + 1 < ladder.size() ? lt(work, ladder[i + 1].second) : boolean(true);
    variants.push_back({ladder[i].first, ge(work, ladder[i].second) & is_below_next});
  }
  return variants;
}

}  // namespace isorun::schedule
