#include "compiler/schedule/ordered/points.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

using Body = FunctionRef<void(Writer&, const Point&)>;

void points_on_gpu(const Serial& group, const Target& target, Plan& plan, const std::string& name, Body body) {
  const Exprs shape = extents_of(group.axes);
  const Expr points = product(shape);
  const int threads = std::min(target.max_threads, 128);
  // A GPU starts groups too slowly for so little work in each, so where they are many, a thread takes several points.
  constexpr int64_t kManyGroups = 16;
  const int64_t most_turns = target.loop_budget == 0 ? 8 : 1;
  const Expr turns = clamp(floor_div(points, threads * kManyGroups * target.compute_units), 1, most_turns);
  Writer writer(plan, target, name, ceil_div(points, turns * threads), threads);
  writer.wait_for_inputs();
  writer.loop(turns, [&](const Expr& turn) {
    const Expr point = (writer.group_id() * turns + turn) * threads + writer.thread_id();
    writer.when(lt(point, points),
                [&] { body(writer, {with({}, group.axes, delinearize(writer.compute_index(point, points), shape))}); });
  });
  writer.finish();
}

bool stores_along(const Stores& stores, const Expr& axis) {
  return std::ranges::all_of(stores, [&](const Store& store) {
    const auto affine = split_affine(store.address, axis);
    return affine && affine->stride.as_int() == 1;
  });
}

/// A task takes a block of the last axis, in vectors if the stores are contiguous along it.
void points_on_cpu(const Serial& group, const Target& target, Plan& plan, const std::string& name, Body body) {
  constexpr int64_t kStepsInTask = 8192;
  const Exprs axes = group.axes.empty() ? Exprs{0} : group.axes;
  Exprs shape = extents_of(axes);
  const Expr extent = shape.back();
  const int lanes =
      !group.axes.empty() && stores_along(group.stores, axes.back()) ? choose_lanes(extent, target, 4) : 1;
  const int64_t steps = typical_size(product(extents_of(group.inner)));
  // Steps may lie far apart, and then each should use several cache lines.
  const int widest = lanes > 1 && !group.inner.empty() && !extent.is_constant() ? 4 * natural_lanes(target) : lanes;
  const int64_t block = divide_up(divide_up(kStepsInTask, steps), widest) * widest;
  shape.back() = ceil_div(extent, block);

  Writer writer(plan, target, name, product(shape));
  Exprs position = delinearize(writer.group_id(), shape);
  const Expr first = position.back() * block;
  const auto cover = [&](const Expr& start, const Expr& count, int width) {
    vector_loop(writer, count, width, [&](const VectorTrip& trip) {
      position.back() = first + start + trip.position;
      body(writer, {with({}, axes, position), trip.lanes, trip.valid});
    });
  };
  const Expr count = min(extent - first, block);
  const Expr head = widest > lanes ? floor_div(count, widest) * widest : 0;
  if (widest > lanes) cover(0, head, widest);
  cover(head, count - head, lanes);
  writer.finish();
}

}  // namespace

void for_each_point(const Serial& group, const Target& target, Plan& plan, const std::string& name, Body body) {
  (target.has_workgroups() ? points_on_gpu : points_on_cpu)(group, target, plan, name, body);
}

int64_t trips_per_launch(const Target& target) {
  // The rest is for the loops around them, which count too.
  constexpr int64_t kShare = 8;
  return target.loop_budget == 0 ? INT64_MAX : std::max<int64_t>(target.loop_budget / kShare, 1);
}

int row_threads(const Target& target) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(target.max_threads, 256))));
}

int team_size(const Expr& length, int share, int threads) {
  const int64_t longest = std::clamp<int64_t>(length.interval().high, 1, int64_t{share} * threads);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(divide_up(longest, share))));
}

Expr count_doublings(int64_t width, const Expr& length, int64_t longest) {
  Expr count = 0;
  for (; width < std::min(longest, length.interval().high); width *= 2)
    count = count + cast(DType::Index, gt(length, width));
  return count;
}

Team::Team(Writer& writer, const Expr& units, int team)
    : slot(floor_div(writer.thread_id(), team)), member(floor_mod(writer.thread_id(), team)) {
  const int teams = writer.ir().kernel().threads / team;
  const Expr number = writer.group_id() * teams + slot;
  active = teams == 1 ? boolean(true) : lt(number, units);
  unit = teams == 1 ? number : writer.compute_index(min(number, units - 1), units);
}

Exprs select_tuple(const Expr& condition, const Exprs& then, const Exprs& otherwise) {
  Exprs chosen;
  for (size_t i = 0; i < then.size(); ++i) chosen.push_back(select(condition, then[i], otherwise[i]));
  return chosen;
}

Tuples::Tuples(Plan& plan, const Exprs& like, const Expr& count) {
  for (const Expr& e : like) buffers_.push_back(plan.add_temporary(e.type(), count));
}

Tuples::Tuples(Writer& writer, const Exprs& like, int64_t count) {
  for (const Expr& e : like) buffers_.push_back(writer.add_memory(kernel::Space::Shared, e.type(), count));
}

Exprs Tuples::load(const Writer& writer, const Expr& address, const Expr& predicate) const {
  Exprs tuple;
  for (const int buffer : buffers_) tuple.push_back(writer.load(buffer, address, predicate));
  return tuple;
}

void Tuples::store(Writer& writer, const Expr& address, const Exprs& tuple, const Expr& condition) const {
  Stores stores;
  for (size_t i = 0; i < buffers_.size(); ++i) stores.push_back({buffers_[i], address, tuple[i], condition});
  writer.store(stores);
}

}  // namespace isorun::compiler::schedule
