#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/format.h"
#include "base/function_ref.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/schedule/stages.h"

/// Kernels for dynamic sizes: a few, each the best over a range, among which the host chooses.
namespace isorun::compiler::schedule {

/// A way to do a job, and the sizes that it is for: `applies` is a host value.
template <typename Choice>
struct Variant {
  Choice choice;
  Expr applies = boolean(true);
};

/// Variants of which exactly one applies.
template <typename Choice>
using Variants = std::vector<Variant<Choice>>;

template <typename Choice>
std::string name_of(const Variants<Choice>& variants) {
  return join(variants, " | ", [](const Variant<Choice>& variant) { return variant.choice.name(); });
}

/// The first of the choices that cost least. Each cost is found once.
template <typename Choice>
const Choice& least_by(const std::vector<Choice>& choices, FunctionRef<double(const Choice&)> cost) {
  std::vector<double> costs;
  for (const Choice& choice : choices) costs.push_back(cost(choice));
  return choices[std::ranges::min_element(costs) - costs.begin()];
}

/// The candidates of a generator, up to `most`: first `chosen`, and then each other one of `choices` for all sizes, in
/// order of `cost`.
template <typename Choice>
std::vector<Variants<Choice>> with_alternatives(Variants<Choice> chosen, size_t most,
                                                const std::vector<Choice>& choices,
                                                FunctionRef<double(const Choice&)> cost) {
  std::vector<Variants<Choice>> all = {std::move(chosen)};
  if (most == 1) return all;
  std::multimap<double, const Choice*> ranked;
  for (const Choice& choice : choices) ranked.emplace(cost(choice), &choice);
  for (const auto& [unused, choice] : ranked) {
    if (all.size() < most && choice->name() != name_of(all.front())) all.push_back({{*choice}});
  }
  return all;
}

/// Typical values of a count of matrices and of their rows, changed so that there are `scale` times the rows in all.
/// More work is taken to come from a larger batch, and less from fewer rows.
inline std::array<int64_t, 2> scaled_sizes(const Expr& batch, const Expr& rows, double scale) {
  std::array<int64_t, 2> sizes = {typical_size(batch), typical_size(rows)};
  int64_t& dynamic = sizes[batch.is_constant() || (scale < 1 && !rows.is_constant()) ? 1 : 0];
  dynamic = std::max<int64_t>(std::llround(static_cast<double>(dynamic) * scale), 1);
  return sizes;
}

/// Finds the few choices that are worth a kernel as `work` varies. Starting from the best for the typical work, it
/// walks down and then up through multiples of it. Where another choice is 8% faster than the last one kept, it is kept
/// too, and the point where their costs cross is found on a geometric grid between the two multiples.
///
/// `best` gives the choice for a multiple of the typical
/// work, and `cost` the cycles that a choice takes there. A choice that `is_for_little_work` gives way to another in
/// the end, even where that is no faster.
template <typename Choice>
Variants<Choice> choose_variants(const Expr& work, FunctionRef<Choice(double)> best,
                                 FunctionRef<double(const Choice&, double)> cost,
                                 FunctionRef<bool(const Choice&)> is_for_little_work = {}) {
  const Choice usual = best(1);
  if (work.is_constant()) return {{usual}};
  constexpr double kWorthAKernel = 1.08;
  constexpr int kProbes = 8;
  constexpr double kAlwaysTried = 32;
  constexpr double kLongCycles = 250000;
  const auto typical = static_cast<double>(typical_size(work));

  // Walks away from the typical work, and gives each better choice with the work at which it takes over.
  const auto walk = [&](std::initializer_list<double> scales) {
    std::vector<std::pair<Choice, int64_t>> found;
    Choice previous = usual;
    double previous_scale = 1;
    for (const double scale : scales) {
      const bool must_end = scale >= kAlwaysTried && is_for_little_work && is_for_little_work(previous);
      // Work that keeps the whole device busy for this long has the tiling of any greater work.
      if (scale > kAlwaysTried && !must_end && cost(previous, scale / 4) > kLongCycles) break;
      const Choice next = best(scale);
      const bool ends_it = must_end && !is_for_little_work(next);
      if (!ends_it && cost(previous, scale) < kWorthAKernel * cost(next, scale)) continue;
      const double step = std::pow(previous_scale / scale, 1.0 / kProbes);
      double turn = scale;
      for (int i = 1; i < kProbes && cost(next, turn * step) < cost(previous, turn * step); ++i) turn *= step;
      found.emplace_back(next, static_cast<int64_t>(std::ceil(typical * turn * std::sqrt(step))));
      previous = next;
      previous_scale = scale;
    }
    return found;
  };

  // Each entry is a choice and the least work that it takes.
  std::vector<std::pair<Choice, int64_t>> ladder = {{usual, 0}};
  // A size whose typical value is 1 cannot be less.
  if (std::ranges::any_of(collect(work, ExprKind::Symbol), [](const Expr& size) { return size.hint() > 1; })) {
    for (const auto& [smaller, bound] : walk({0.75, 0.5, 0.25, 1.0 / 32})) {
      ladder.front().second = bound;
      ladder.insert(ladder.begin(), {smaller, 0});
    }
  }
  std::ranges::copy(walk({1.5, 2, 3, 4, 6, 8, 16, 32, 128, 512, 2048, 8192}), std::back_inserter(ladder));

  Variants<Choice> variants;
  for (size_t i = 0; i < ladder.size(); ++i) {
    const Expr is_below_next = i + 1 < ladder.size() ? lt(work, ladder[i + 1].second) : boolean(true);
    variants.push_back({ladder[i].first, ge(work, ladder[i].second) & is_below_next});
  }
  return variants;
}

}  // namespace isorun::compiler::schedule
