// Stable merge sort, with merge-path partitioning. One launch sorts tiles in shared memory; then each round of a second
// merges pairs of runs, between the halves of a temporary. Each group makes one tile of a merged run, and on a GPU each
// of its threads one piece of that. Both find where they start in the two inputs by binary search. Runs are cut to the
// places that are kept, so the first few of many cost less. A CPU sorts tiles of integers by a network instead.
#include <algorithm>
#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/ordered/sorting_network.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// A sorted range of places.
struct Run {
  Expr start;
  Expr size;
};

/// Two runs to be merged. The left one lies first.
struct Pair {
  Run left;
  Run right;
  /// The tuple at a place.
  FunctionRef<Exprs(const Expr&)> load;

  Expr size() const { return left.size + right.size; }
};

/// `least`, doubled `times` times.
Expr doubled(int64_t least, const Expr& times, DType index_type) {
  return clamp(cast(DType::Index, int_constant(index_type, 1) << cast(index_type, times)), 1, kMaxExtent / least) *
         least;
}

bool takes_network(const Sort& group, const Target& target) {
  return !target.has_workgroups() && has_shuffles(target) && is_lexicographic(group);
}

class Sorter {
 public:
  Sorter(const Sort& group, const Target& target, Plan& plan)
      : group_(group),
        target_(target),
        plan_(plan),
        length_(extents_of({&group.along, 1})[0]),
        kept_(min(length_, group_.kept)),
        rows_(product(extents_of(group.axes))) {
    choose_tile();
    rounds_ = count_doublings(tile(), length_, std::min<int64_t>(kMaxExtent, highest_value(target.index_type)));
    if (rounds_.as_int() != 0) halves_.emplace(plan, group_.values, min(rounds_, 2) * rows_ * length_);
  }

  void write() {
    if (takes_network(group_, target_)) {
      sort_tiles_by_network();
    } else {
      sort_tiles();
    }
    if (halves_) merge_tiles();
  }

 private:
  int64_t tile() const { return int64_t{team_} * share_; }

  Expr tiles() const { return halves_ ? ceil_div(length_, tile()) : 1; }

  /// Neighbouring threads work a share apart. A gap after every 32 elements puts them in different banks.
  Expr padded(const Expr& place) const { return target_.has_workgroups() ? place + floor_div(place, 32) : place; }

  void choose_tile() {
    if (!target_.has_workgroups()) {
      share_ = team_size(length_, 1, takes_network(group_, target_) ? 1 << 17 : 4096);
      return;
    }
    // Some devices widen each element of shared memory to a word.
    int64_t tuple_bytes = 0;
    for (const Expr& value : group_.values) tuple_bytes += std::max(byte_size(value.type()), 4);
    threads_ = row_threads(target_);
    share_ = 8;
    constexpr int64_t kEdgeBytes = 16;
    const auto bytes = [&] { return *padded(2 * threads_ * share_).as_int() * tuple_bytes + kEdgeBytes; };
    while (threads_ > 1 && bytes() > target_.shared_bytes) threads_ /= 2;
    team_ = team_size(length_, share_, threads_);
  }

  /// The runs of `width` at `start` and after it, in a row of `length`.
  Pair pair_at(Writer& writer, const Expr& start, const Expr& width, const Expr& length,
               FunctionRef<Exprs(const Expr&)> load) const {
    const Expr longest = min(width, kept_);
    const Exprs sizes = writer.compute({clamp(length - start, 0, longest), clamp(length - start - width, 0, longest)});
    return {{start, sizes[0]}, {start + width, sizes[1]}, load};
  }

  Expr overtakes(const Pair& pair, const Expr& right, const Expr& left) const {
    return combine_tuples({group_.before}, pair.load(right), pair.load(left))[0];
  }

  /// How many of the first `count` merged places come from the left run.
  Expr taken_from_left(Writer& writer, const Pair& pair, const Expr& count) const {
    const auto is_open = [](const Exprs& range) { return lt(range[0], range[1]); };
    const auto halve = [&](const Exprs& range) {
      const Expr middle = range[0] + floor_div(range[1] - range[0], 2);
      const Expr fewer = overtakes(pair, pair.right.start + count - 1 - middle, pair.left.start + middle);
      return Exprs{select(fewer, range[0], middle + 1), select(fewer, middle, range[1])};
    };
    return writer.repeat({max(count - pair.right.size, 0), min(count, pair.left.size)}, is_open, halve)[0];
  }

  /// Gives `put` up to `count` merged places from `first` on, each with its tuple.
  void merge_piece(Writer& writer, const Pair& pair, const Expr& first, const Expr& count,
                   FunctionRef<void(const Expr&, const Exprs&)> put) const {
    const Expr steps = writer.compute({min(min(pair.size(), kept_) - first, count)})[0];
    writer.when(gt(steps, 0), [&] {
      writer.fold(steps, {taken_from_left(writer, pair, first)}, 1, [&](const Expr& step, const Exprs& taken) {
        const Expr from_right = first + step - taken[0];
        const Expr has_left = lt(taken[0], pair.left.size);
        // A run that is used up stands in for the other, which keeps every load in bounds whatever the comparison does.
        const Expr left = select(has_left, pair.left.start + taken[0], pair.right.start + from_right);
        const Expr right = select(lt(from_right, pair.right.size), pair.right.start + from_right, left);
        const Expr source = writer.compute({select(overtakes(pair, right, left), right, left)})[0];
        put(first + step, pair.load(source));
        return Exprs{taken[0] + cast(DType::Index, lt(source, pair.right.start))};
      });
    });
  }

  /// As merge_piece for a tile, by all the threads of a group. Going through shared memory lets neighbouring threads
  /// read and write neighbouring places of the runs.
  void merge_together(Writer& writer, const Team& team, const Pair& pair, const Expr& wanted,
                      FunctionRef<void(const Expr&, const Exprs&, const Expr&)> put) const {
    const Expr total = min(pair.size(), kept_);
    const Expr first = writer.compute({min(wanted, total)})[0];
    const Expr count = writer.compute({min(total - first, tile())})[0];
    const Tuples edges(writer, {first}, 2);
    writer.when(lt(team.member, 2), [&] {
      edges.store(writer, team.member, {taken_from_left(writer, pair, first + team.member * count)});
    });
    writer.barrier();
    const auto edge = [&](int i) { return cast(DType::Index, edges.load(writer, i)[0]); };
    const Expr skipped = writer.compute({edge(0)})[0];
    // The limits only bind if the comparison contradicts itself.
    const Expr lefts = writer.compute({clamp(edge(1) - skipped, 0, count)})[0];

    const Tuples scratch(writer, group_.values, *padded(2 * tile()).as_int());
    spread(writer, team, count, [&](const Expr& place, const Expr& valid) {
      const Expr source = select(lt(place, lefts), pair.left.start + skipped + place,
                                 pair.right.start + first - skipped + place - lefts);
      scratch.store(writer, padded(place), pair.load(select(valid, source, pair.left.start)), valid);
    });
    writer.barrier();
    const auto load = [&](const Expr& place) { return scratch.load(writer, padded(place)); };
    merge_piece(writer, {{0, lefts}, {lefts, count - lefts}, load}, team.member * share_, share_,
                [&](const Expr& at, const Exprs& tuple) { scratch.store(writer, padded(tile() + at), tuple); });
    writer.barrier();
    spread(writer, team, count, [&](const Expr& place, const Expr& valid) {
      put(first + place, scratch.load(writer, padded(tile() + place), valid), valid);
    });
  }

  ExprMap at_row(const Expr& row) const { return with({}, group_.axes, delinearize(row, extents_of(group_.axes))); }

  Exprs input_at(const Expr& row, const Expr& place, const Expr& valid = boolean(true)) const {
    return instantiate(Stage{.values = group_.values}, with(at_row(row), {group_.along}, {place}), valid).values;
  }

  /// Where the runs that round `round` merges lie.
  Expr half_of(const Expr& round, const Expr& row) const { return (floor_mod(round, 2) * rows_ + row) * length_; }

  /// Hands a tuple to round `next_round`, or if there is none to the group's stores.
  void pass_on(Writer& writer, const Expr& next_round, const Expr& row, const Expr& place, const Exprs& loaded,
               const Expr& valid) const {
    const Exprs tuple = writer.compute(loaded);
    const Expr is_last = eq(next_round, rounds_);
    writer.when(is_last, [&] {
      writer.store(
          instantiate(group_.stores, with(with(at_row(row), {group_.along}, {place}), group_.results, tuple), valid));
    });
    if (halves_) writer.when(!is_last, [&] { halves_->store(writer, half_of(next_round, row) + place, tuple, valid); });
  }

  /// Spreads the places below `count` over a team, with neighbours side by side.
  void spread(Writer& writer, const Team& team, const Expr& count,
              FunctionRef<void(const Expr&, const Expr&)> body) const {
    if (!target_.has_workgroups()) return writer.loop(count, [&](const Expr& place) { body(place, boolean(true)); });
    const auto trip = [&](const Expr& i, const Exprs& /*none*/) {
      body(i * team_ + team.member, lt(i * team_ + team.member, count));
      return Exprs{};
    };
    writer.fold(share_, {}, 1, trip, share_);
  }

  void sort_tiles_by_network() {
    constexpr int64_t kTuplesInTask = 2048;
    const Units units{"sort_network", {rows_, tiles()}, divide_up(kTuplesInTask, typical_size(length_))};
    for_each_unit(plan_, target_, units, [&](Writer& writer, const Exprs& unit) {
      const Expr offset = unit[1] * tile();
      const Expr count = min(length_ - offset, tile());
      SortingNetwork network(writer, group_.values, tile());
      network.sort(count, kept_,
                   [&](const Expr& place, const Expr& valid) { return input_at(unit[0], offset + place, valid); });
      vector_loop(writer, min(count, kept_), natural_lanes(target_), [&](const VectorTrip& trip) {
        pass_on(writer, 0, unit[0], offset + trip.position, network.load(trip.position, trip.valid), trip.valid);
      });
    });
  }

  void sort_tiles() {
    const Expr units = rows_ * tiles();
    Writer writer(plan_, target_, "sort_tiles", ceil_div(units, threads_ / team_), threads_);
    const Team team(writer, units, team_);
    const Expr row = floor_div(team.unit, tiles());
    const Expr offset = floor_mod(team.unit, tiles()) * tile();
    const Expr count = select(team.active, min(length_ - offset, tile()), 0);
    const int64_t half = int64_t{threads_} * share_;
    const Tuples scratch(writer, group_.values, *padded(2 * half).as_int());
    const auto address = [&](const Expr& round, const Expr& place) {
      return padded(floor_mod(round, 2) * half + team.slot * tile() + place);
    };
    const auto synchronise = [&] {
      if (team_ > 1) writer.barrier();
    };

    writer.wait_for_inputs();
    spread(writer, team, count, [&](const Expr& place, const Expr& valid) {
      scratch.store(writer, address(0, place), input_at(row, offset + place, valid), valid);
    });
    synchronise();
    const Expr rounds = count_doublings(1, length_, tile());
    writer.loop(rounds, [&](const Expr& round) {
      const auto load = [&](const Expr& place) { return scratch.load(writer, address(round, place)); };
      const Expr width = writer.compute({doubled(1, round, target_.index_type)})[0];
      // While merged runs are shorter than a share, a thread makes several.
      const Expr piece = min(2 * width, share_);
      writer.loop(ceil_div(clamp(count - team.member * share_, 0, share_), max(piece, 1)), [&](const Expr& i) {
        const Expr place = team.member * share_ + i * piece;
        const Expr first = place & (2 * width - 1);
        const Pair pair = pair_at(writer, place - first, width, count, load);
        merge_piece(writer, pair, first, piece, [&](const Expr& at, const Exprs& tuple) {
          scratch.store(writer, address(round + 1, place - first + at), tuple);
        });
      });
      synchronise();
    });
    spread(writer, team, min(count, kept_), [&](const Expr& place, const Expr& valid) {
      pass_on(writer, 0, row, offset + place, scratch.load(writer, address(rounds, place), valid), valid);
    });
    writer.finish();
  }

  void merge_tiles() {
    const Expr round = launch_round();
    const Expr width = doubled(tile(), round, DType::I64);
    const Exprs shape = {rows_, ceil_div(length_, 2 * width), ceil_div(min(2 * width, kept_), tile())};
    Writer writer(plan_, target_, "sort_merge", product(shape), team_);
    const Team team(writer, product(shape), team_);
    const Exprs position = delinearize(team.unit, shape);
    const Expr& row = position[0];
    const Expr start = position[1] * 2 * width;
    const auto load = [&](const Expr& place) { return halves_->load(writer, half_of(round, row) + place); };
    const auto put = [&](const Expr& at, const Exprs& tuple, const Expr& valid = boolean(true)) {
      pass_on(writer, round + 1, row, start + at, tuple, valid);
    };

    writer.wait_for_inputs();
    const Pair pair = pair_at(writer, start, width, length_, load);
    if (team_ > 1) {
      merge_together(writer, team, pair, position[2] * tile(), put);
    } else {
      merge_piece(writer, pair, position[2] * tile(), tile(), put);
    }
    writer.finish();
    plan_.launches.back().rounds = rounds_;
  }

  const Sort& group_;
  const Target& target_;
  Plan& plan_;
  const Expr length_;
  const Expr kept_;
  const Expr rows_;
  int threads_ = 1;
  /// The threads that sort one tile, and the places that each makes in a round. Both are powers of two.
  int team_ = 1;
  int share_ = 1;
  /// Of merging tiles.
  Expr rounds_;
  std::optional<Tuples> halves_;
};

}  // namespace

void sort(const Sort& group, const Target& target, Plan& plan) {
  if (min(extents_of({&group.along, 1})[0], group.kept).as_int() == 0) return;
  Sorter(takes_network(group, target) ? with_packed_keys(group) : group, target, plan).write();
}

}  // namespace isorun::compiler::schedule
