#include <algorithm>

#include "expr/rewrite.h"
#include "passes/steps.h"

namespace isorun::passes {
namespace {

constexpr size_t kMostSiblings = 4;
/// How many steps ahead a sibling is looked for.
constexpr size_t kReach = 8;
/// Every point computes the epilogues of all siblings, and stores one.
constexpr int kMostEpilogueWeight = 32;

bool is_candidate(const Step& step) {
  if (!step.group || step.group->kind != GroupKind::Contract) return false;
  const Group& group = *step.group;
  Exprs epilogue;
  for (const Store& store : group.stages[1].stores) epilogue.push_back(store.value);
  const Expr& weights = group.stages[0].values[1];
  return weight_of(epilogue) <= kMostEpilogueWeight && !weights.contains(ExprKind::Symbol) &&
         std::ranges::none_of(epilogue, [](const Expr& e) { return e.contains(ExprKind::Math); }) &&
         std::ranges::all_of(collect(weights, ExprKind::Load),
                             [&](const Expr& e) { return group.buffers[e.id()].constant; });
}

/// Whether all that `later` reads is there when `first` runs.
bool can_run_with(const Step& later, const Step& first) {
  for (size_t i = 0; i < later.buffers.size(); ++i) {
    const ValueId id = later.buffers[i];
    if (later.group->buffers[i].constant || std::ranges::count(later.defines, id) != 0) continue;
    if (std::ranges::count(first.buffers, id) == 0 || std::ranges::count(first.defines, id) != 0) return false;
  }
  return true;
}

/// The group of `step` over the buffers of `host`, to which those that it lacks are added.
Group rebase(const Step& step, Step& host) {
  std::vector<int> places;
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    places.push_back(static_cast<int>(std::ranges::find(host.buffers, step.buffers[i]) - host.buffers.begin()));
    if (places.back() < std::ssize(host.buffers)) continue;
    host.buffers.push_back(step.buffers[i]);
    host.group->buffers.push_back(step.group->buffers[i]);
  }
  Group group = *step.group;
  change_exprs(group, [&](const Expr& e) {
    return transform(e, ExprKind::Load, [&](const Expr& source) {
      return load(places[source.id()], source.type(), source.position(), source.predicate());
    });
  });
  for (Store& store : group.stages[1].stores) store.buffer = places[store.buffer];
  return group;
}

bool differ_in_weights_alone(const Group& a, const Group& b) {
  const Stage& first = a.stages[0];
  const Stage& second = b.stages[0];
  return a.axes == b.axes && first.inner == second.inner && first.results == second.results &&
         first.values[0] == second.values[0] && first.values[1].type() == second.values[1].type();
}

/// Gives `group` one more column axis, which chooses between its own weights and stores and those of `siblings`.
void widen(Group& group, const std::vector<Group>& siblings) {
  const Expr choice = axis(kFirstFreeId / 2, siblings.size() + 1);
  Exprs& factors = group.stages[0].values;
  const auto is_column = [&](const Expr& e) { return !depends_on(factors[0], e); };
  group.axes.insert(std::ranges::find_if(group.axes, is_column), choice);

  std::vector<Store>& stores = group.stages[1].stores;
  factors[1] = guard(factors[1], eq(choice, 0));
  for (Store& store : stores) store.condition = store.condition & eq(choice, 0);
  for (size_t i = 0; i < siblings.size(); ++i) {
    const Expr chosen = eq(choice, i + 1);
    factors[1] = select(chosen, guard(siblings[i].stages[0].values[1], chosen), factors[1]);
    for (const Store& store : siblings[i].stages[1].stores) {
      stores.push_back({store.buffer, store.address, store.value, store.condition & chosen});
    }
  }
}

void absorb_siblings(std::vector<Step>& steps, size_t place, std::vector<bool>& absorbed) {
  Step merged = steps[place];
  std::vector<Group> siblings;
  const size_t end = std::min(steps.size(), place + 1 + kReach);
  // A host step may check or define sizes, so nothing moves above one.
  for (size_t i = place + 1; i < end && steps[i].group && siblings.size() + 1 < kMostSiblings; ++i) {
    if (absorbed[i] || !is_candidate(steps[i]) || !can_run_with(steps[i], steps[place])) continue;
    Step extended = merged;
    Group sibling = rebase(steps[i], extended);
    if (!differ_in_weights_alone(*merged.group, sibling)) continue;
    merged = std::move(extended);
    merged.defines.insert(merged.defines.end(), steps[i].defines.begin(), steps[i].defines.end());
    merge_origins(merged.origins, steps[i].origins);
    siblings.push_back(std::move(sibling));
    absorbed[i] = true;
  }
  if (siblings.empty()) return;
  widen(*merged.group, siblings);
  steps[place] = std::move(merged);
}

}  // namespace

void merge_sibling_contractions(std::vector<Step>& steps) {
  std::vector<bool> absorbed(steps.size());
  std::vector<Step> kept;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (absorbed[i]) continue;
    for (std::vector<Step>& block : steps[i].blocks) merge_sibling_contractions(block);
    if (is_candidate(steps[i])) absorb_siblings(steps, i, absorbed);
    kept.push_back(std::move(steps[i]));
  }
  steps = std::move(kept);
}

}  // namespace isorun::passes
