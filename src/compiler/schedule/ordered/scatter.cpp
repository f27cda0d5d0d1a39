// Scatters, by ordered loops or by sort and segmented reduction. Updates that meet apply in order. Where a GPU has too
// few points to give each a thread, the steps are sorted by the element they update, and each run of steps that meet
// gets a thread. The exceptions use atomics: see scatter_atomics.cpp and scatter_sum.cpp.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/ordered/scatter_atomics.h"
#include "compiler/schedule/ordered/scatter_sum.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

Expr updated(const Scatter& group, const Expr& old, const Expr& update) {
  return combine_tuples({group.combine}, {old}, {update})[0];
}

void scatter_in_order(const Scatter& group, const Target& target, Plan& plan) {
  Store store = group.update;
  store.value = updated(group, plan.load(store.buffer, store.address, store.condition), store.value);
  serial({group.buffers, group.axes, group.inner, {store}}, target, plan);
}

/// Whether updates give the same bits when they are combined with each other first.
bool is_associative(const Scatter& group, DType type) {
  if (group.update.value.type() != type) return false;
  const CombinerParameters parameters = combiner_parameters({type}, {type});
  const Expr& old = parameters.first[0];
  const Expr& update = parameters.second[0];
  Exprs known;
  if (type != DType::Bool) known = {min(old, update), max(old, update)};
  if (is_integer(type)) known.insert(known.end(), {old + update, old * update});
  if (!is_float(type)) known.insert(known.end(), {old & update, old | update, old ^ update});
  return std::ranges::find(known, group.combine) != known.end();
}

class SortedScatter {
 public:
  SortedScatter(const Scatter& group, const Target& target, Plan& plan)
      : group_(group),
        store_(group.update),
        target_(target),
        plan_(plan),
        steps_(product(extents_of(group_.inner))),
        place_(plan.names.axis(steps_)) {}

  void write() {
    sort_steps();
    const DType type = plan_.buffers[store_.buffer].type;
    if (!depends_on(group_.combine, combiner_parameters({type}, {}).first[0])) {
      store_last_of_runs();
    } else if (is_associative(group_, type)) {
      scan_runs();
    } else {
      fold_runs();
    }
  }

 private:
  /// The key of a step whose condition is false, and that of the scan's identity.
  static constexpr int kSkipped = -1;
  static constexpr int kNothing = -2;

  Expr key_constant(int value) const { return int_constant(target_.index_type, value); }
  Expr at_step(const Expr& e, const Expr& step) const {
    return substitute(e, group_.inner, delinearize(step, extents_of(group_.inner)));
  }

  /// Where all points have the same steps meet, as when whole rows are updated, one sort serves them all.
  void sort_steps() {
    const Expr at_origin = substitute(store_.address, group_.axes, Exprs(group_.axes.size(), 0));
    const Expr offset = store_.address - at_origin;
    const bool shared = !depends_on_any(offset, group_.inner) && !depends_on_any(store_.condition, group_.axes);
    const Exprs axes = shared ? Exprs{} : group_.axes;
    offset_ = shared ? offset : 0;
    row_ = linearize(axes, extents_of(axes)) * steps_;

    const DType index = target_.index_type;
    keys_ = plan_.add_temporary(index, product(extents_of(axes)) * steps_);
    order_ = plan_.add_temporary(index, product(extents_of(axes)) * steps_);
    const Expr key = select(store_.condition, cast(index, store_.address - offset_), key_constant(kSkipped));
    const Exprs results = {plan_.names.variable(index), plan_.names.variable(index)};
    const auto [first, second] = combiner_parameters(results);
    sort({.buffers = plan_.buffers,
          .axes = axes,
          .along = place_,
          .values = {at_step(key, place_), cast(index, place_)},
          .before = lt(first[0], second[0]),
          .results = results,
          .stores = {{keys_, row_ + place_, results[0]}, {order_, row_ + place_, results[1]}}},
         target_, plan_);
  }

  // Of places in the sorted order.

  Expr key_at(const Expr& place) const {
    const Expr exists = in_range(place, steps_);
    return select(exists, plan_.load(keys_, row_ + place, exists), key_constant(kSkipped));
  }
  Expr applies(const Expr& place) const { return ne(key_at(place), key_constant(kSkipped)); }
  Expr address_at(const Expr& place) const { return cast(DType::Index, key_at(place)) + offset_; }
  Expr update_at(const Expr& place, const Expr& wanted) const {
    const Expr step = cast(DType::Index, plan_.load(order_, row_ + place, in_range(place, steps_)));
    return predicated(at_step(store_.value, max(step, 0)), wanted);
  }

  Expr ends_run() const { return applies(place_) & ne(key_at(place_), key_at(place_ + 1)); }

  /// Applies `update` at the end of each run.
  Store finish_run(const Expr& update) const {
    const Expr old = plan_.load(store_.buffer, address_at(place_), ends_run());
    return {store_.buffer, address_at(place_), updated(group_, old, update), ends_run()};
  }

  /// With a thread for each point and place. Neighbours take neighbouring points, if those share their order.
  Serial each_place(const Store& store) const {
    Exprs axes = group_.axes;
    axes.insert(offset_.is_constant() ? axes.end() : axes.begin(), place_);
    return {.buffers = plan_.buffers, .axes = axes, .stores = {store}};
  }

  void store_last_of_runs() { serial(each_place(finish_run(update_at(place_, ends_run()))), target_, plan_); }

  /// A segmented scan, which is as fast for one long run as for many short ones.
  void scan_runs() {
    const DType type = store_.value.type();
    const DType index = target_.index_type;
    const auto [first, second] = combiner_parameters({index, type}, {index, type});
    const Expr is_identity = eq(second[0], key_constant(kNothing));
    const Expr joined = select(eq(first[0], second[0]), updated(group_, first[1], second[1]), second[1]);
    const Exprs results = {plan_.names.variable(index), plan_.names.variable(type)};
    const Stage scanning{.inner = {place_},
                         .values = {key_at(place_), update_at(place_, applies(place_))},
                         .init = {key_constant(kNothing), constant(type, 0)},
                         .combine = {select(is_identity, first[0], second[0]), select(is_identity, first[1], joined)},
                         .results = results,
                         .stores = {finish_run(results[1])}};
    scan({plan_.buffers, group_.axes, scanning}, target_, plan_);
  }

  /// The thread at the start of a run walks along it, a batch at a time so that the loads overlap.
  void fold_runs() {
    constexpr int64_t kBatch = 8;
    const int64_t trips = trips_per_launch(target_);
    const bool in_rounds = steps_.interval().high / kBatch >= trips;
    const Expr start = in_rounds ? place_ + launch_round() * trips * kBatch : place_;
    for_each_point(each_place(store_), target_, plan_, "scatter_runs", [&](Writer& writer, const Point& point) {
      const auto here = [&](const Expr& e) { return substitute(e, point.at); };
      const Expr key = writer.compute({here(key_at(place_))})[0];
      const auto meets = [&](const Expr& place) { return eq(key_at(place), key); };
      writer.when(here(applies(place_) & !meets(place_ - 1) & meets(start)), [&] {
        const Expr address = here(cast(DType::Index, key) + offset_);
        const auto goes_on = [&](const Exprs& state) {
          return here(meets(start + state[0] * kBatch) & (in_rounds ? lt(state[0], trips) : boolean(true)));
        };
        const Exprs last = writer.repeat({0, plan_.load(store_.buffer, address)}, goes_on, [&](const Exprs& state) {
          Expr element = state[1];
          for (int64_t i = 0; i < kBatch; ++i) {
            const Expr place = start + state[0] * kBatch + i;
            element = select(meets(place), updated(group_, element, update_at(place, meets(place))), element);
          }
          return Exprs{state[0] + 1, here(element)};
        });
        writer.store(store_.buffer, address, last[1]);
      });
    });
    if (in_rounds) plan_.launches.back().rounds = ceil_div(steps_, trips * kBatch);
  }

  const Scatter& group_;
  const Store& store_;
  const Target& target_;
  Plan& plan_;
  const Expr steps_;
  const Expr place_;
  /// A step's address is its key plus this.
  Expr offset_;
  /// Where the point's keys, and the numbers of their steps, start in their buffers.
  Expr row_;
  int keys_ = 0;
  int order_ = 0;
};

}  // namespace

void scatter(const Scatter& group, const Target& target, Plan& plan) {
  // A step waits for the one before to reach memory, so this many cost about as much as the launches of a sort.
  constexpr int64_t kFewSteps = 24;
  const Expr has_few_steps = le(product(extents_of(group.inner)), kFewSteps);
  const Expr has_many_points = ge(product(extents_of(group.axes)), int64_t{64} * target.compute_units);
  const Expr in_order = target.has_workgroups() ? has_few_steps | has_many_points : boolean(true);
  const Expr summed = (!in_order) & suits_fixed_point_sum(group);
  const Expr is_atomic = (!in_order) & suits_atomics(group);
  const auto add_case = [&](const Expr& condition, FunctionRef<void()> write) {
    if (condition.is_false()) return;
    const size_t first = plan.launches.size();
    const size_t first_temporary = plan.buffers.size();
    write();
    for (Launch& launch : std::span(plan.launches).subspan(first)) launch.run_only_if(condition);
    for (Buffer& buffer : std::span(plan.buffers).subspan(first_temporary))
      buffer.elements = select(condition, buffer.elements, 0);
  };
  add_case(in_order, [&] { scatter_in_order(group, target, plan); });
  add_case(summed, [&] { sum_in_fixed_point(group, target, plan); });
  add_case(is_atomic, [&] { scatter_by_atomics(group, target, plan); });
  add_case((!in_order) & !summed & !is_atomic, [&] { SortedScatter(group, target, plan).write(); });
}

}  // namespace isorun::compiler::schedule
