// Sort groups, by stable merging. One launch sorts tiles in shared memory; then each round of a second merges pairs of
// runs, between the halves of a temporary. Each thread makes one piece of a merged run, and finds where that starts in
// the two inputs by binary search. Runs are cut to the places that are kept, so the first few of many cost less.
#include <algorithm>
#include <bit>

#include "expr/affine.h"
#include "schedule/generators.h"
#include "schedule/points.h"
#include "schedule/stages.h"

namespace isorun::schedule {
namespace {

/// Sorted runs, each starting at a multiple of `width` in a row of `length`.
struct Runs {
  Expr length;
  Expr width;
  /// The tuple at a place in the row.
  FunctionRef<Exprs(const Expr&)> load;
};

Expr power_of_two(const Expr& exponent, DType index_type) {
  return clamp(cast(DType::Index, int_constant(index_type, 1) << cast(index_type, exponent)), 1, kMaxExtent);
}

/// How often `width` must double to reach `length`, which is at most `longest`.
Expr count_doublings(int64_t width, const Expr& length, int64_t longest) {
  Expr count = 0;
  for (; width < std::min(longest, length.interval().high); width *= 2)
    count = count + cast(DType::Index, gt(length, width));
  return count;
}

class Sorter {
 public:
  Sorter(const Group& group, const Target& target, Plan& plan)
      : group_(group),
        stage_(group.stages[0]),
        target_(target),
        plan_(plan),
        length_(extents_of(stage_.inner)[0]),
        kept_(min(length_, stage_.kept)),
        rows_(product(extents_of(group.axes))) {
    choose_tile();
    rounds_ = count_doublings(tile(), length_, std::min<int64_t>(kMaxExtent, highest_value(target.index_type)));
    if (rounds_.as_int() != 0) halves_.emplace(plan, stage_.values, min(rounds_, 2) * rows_ * length_);
  }

  void write() {
    if (inserts()) {
      insert_tiles();
    } else {
      sort_tiles();
    }
    if (halves_) merge_tiles();
  }

 private:
  int64_t tile() const { return int64_t{team_} * share_; }

  /// Whether tiles are sorted by insertion. With few places to keep, most elements then cost one comparison.
  bool inserts() const {
    constexpr int64_t kFewPlaces = 64;
    return !target_.has_workgroups() && kept_.interval().high <= kFewPlaces;
  }

  Expr tiles() const { return halves_ ? ceil_div(length_, tile()) : 1; }

  /// Neighbouring threads work a share apart. A gap after every 32 elements puts them in different banks.
  Expr padded(const Expr& place) const { return target_.has_workgroups() ? place + floor_div(place, 32) : place; }

  void choose_tile() {
    if (!target_.has_workgroups()) {
      share_ = team_size(length_, 1, inserts() ? 32768 : 4096);
      return;
    }
    // Some devices widen each element of shared memory to a word.
    int64_t tuple_bytes = 0;
    for (const Expr& value : stage_.values) tuple_bytes += std::max(byte_size(value.type()), 4);
    threads_ = row_threads(target_);
    share_ = 8;
    const auto bytes = [&] { return *padded(2 * threads_ * share_).as_int() * tuple_bytes; };
    while (threads_ > 1 && bytes() > target_.shared_bytes) threads_ /= 2;
    team_ = team_size(length_, share_, threads_);
  }

  /// Gives `put` up to `count` places of the merged runs from `first` on, each with its tuple.
  void merge_piece(Writer& writer, const Runs& runs, const Expr& start, const Expr& first, const Expr& count,
                   FunctionRef<void(const Expr&, const Exprs&)> put) const {
    const Expr longest = min(runs.width, kept_);
    const Expr second = start + runs.width;
    const Exprs sizes =
        writer.compute({clamp(runs.length - start, 0, longest), clamp(runs.length - second, 0, longest)});
    const Expr steps = writer.compute({min(min(sizes[0] + sizes[1], kept_) - first, count)})[0];
    const auto overtakes = [&](const Expr& right, const Expr& left) {
      return combine_tuples(stage_, runs.load(right), runs.load(left))[0];
    };
    writer.when(gt(steps, 0), [&] {
      // How many of the places before `first` come from the left run.
      const Exprs found = writer.repeat(
          {max(first - sizes[1], 0), min(first, sizes[0])}, [](const Exprs& range) { return lt(range[0], range[1]); },
          [&](const Exprs& range) {
            const Expr middle = range[0] + floor_div(range[1] - range[0], 2);
            const Expr fewer = overtakes(second + first - 1 - middle, start + middle);
            return Exprs{select(fewer, range[0], middle + 1), select(fewer, middle, range[1])};
          });
      writer.fold(steps, {found[0]}, 1, [&](const Expr& step, const Exprs& taken) {
        const Expr from_right = first + step - taken[0];
        const Expr has_left = lt(taken[0], sizes[0]);
        // A run that is used up stands in for the other, which keeps every load in bounds whatever the comparison does.
        const Expr left = select(has_left, start + taken[0], second + from_right);
        const Expr right = select(lt(from_right, sizes[1]), second + from_right, left);
        const Expr source = writer.compute({select(overtakes(right, left), right, left)})[0];
        put(first + step, runs.load(source));
        return Exprs{taken[0] + cast(DType::Index, lt(source, second))};
      });
    });
  }

  ExprMap at_row(const Expr& row) const { return with({}, group_.axes, delinearize(row, extents_of(group_.axes))); }

  Exprs input_at(const Expr& row, const Expr& place, const Expr& valid = boolean(true)) const {
    return instantiate({.values = stage_.values}, with(at_row(row), stage_.inner, {place}), valid).values;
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
          instantiate(stage_, with(with(at_row(row), stage_.inner, {place}), stage_.results, tuple), valid).stores);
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

  void insert_tiles() {
    Writer writer(plan_, target_, "sort_insert", rows_ * tiles());
    const Expr row = floor_div(writer.group_id(), tiles());
    const Expr offset = floor_mod(writer.group_id(), tiles()) * tile();
    const Expr count = min(length_ - offset, tile());
    const Tuples best(writer, stage_.values, kept_.interval().high);
    writer.loop(count, [&](const Expr& i) {
      const Exprs tuple = writer.compute(input_at(row, offset + i));
      const auto passes = [&](const Expr& place, const Expr& is_filled) {
        return is_filled & combine_tuples(stage_, tuple, best.load(writer, place, is_filled))[0];
      };
      writer.when(lt(i, kept_) | passes(kept_ - 1, ge(i, kept_)), [&] {
        const auto rises = [&](const Exprs& gap) { return passes(gap[0] - 1, gt(gap[0], 0)); };
        const Exprs place = writer.repeat({min(i, kept_ - 1)}, rises, [&](const Exprs& gap) {
          best.store(writer, gap[0], best.load(writer, gap[0] - 1));
          return Exprs{gap[0] - 1};
        });
        best.store(writer, place[0], tuple);
      });
    });
    writer.loop(min(count, kept_), [&](const Expr& place) {
      pass_on(writer, 0, row, offset + place, best.load(writer, place), boolean(true));
    });
    writer.finish();
  }

  void sort_tiles() {
    const Expr units = rows_ * tiles();
    Writer writer(plan_, target_, "sort_tiles", ceil_div(units, threads_ / team_), threads_);
    const Team team(writer, units, team_);
    const Expr row = floor_div(team.unit, tiles());
    const Expr offset = floor_mod(team.unit, tiles()) * tile();
    const Expr count = select(team.active, min(length_ - offset, tile()), 0);
    const int64_t half = int64_t{threads_} * share_;
    const Tuples board(writer, stage_.values, *padded(2 * half).as_int());
    const auto address = [&](const Expr& round, const Expr& place) {
      return padded(floor_mod(round, 2) * half + team.slot * tile() + place);
    };
    const auto synchronise = [&] {
      if (team_ > 1) writer.barrier();
    };

    writer.wait_for_inputs();
    spread(writer, team, count, [&](const Expr& place, const Expr& valid) {
      board.store(writer, address(0, place), input_at(row, offset + place, valid), valid);
    });
    synchronise();
    const Expr rounds = count_doublings(1, length_, tile());
    writer.loop(rounds, [&](const Expr& round) {
      const auto load = [&](const Expr& place) { return board.load(writer, address(round, place)); };
      const Runs runs{count, writer.compute({power_of_two(round, target_.index_type)})[0], load};
      // While merged runs are shorter than a share, a thread makes several.
      const Expr piece = min(2 * runs.width, share_);
      writer.loop(ceil_div(clamp(count - team.member * share_, 0, share_), max(piece, 1)), [&](const Expr& i) {
        const Expr place = team.member * share_ + i * piece;
        const Expr first = place & (2 * runs.width - 1);
        merge_piece(writer, runs, place - first, first, piece, [&](const Expr& at, const Exprs& tuple) {
          board.store(writer, address(round + 1, place - first + at), tuple);
        });
      });
      synchronise();
    });
    spread(writer, team, min(count, kept_), [&](const Expr& place, const Expr& valid) {
      pass_on(writer, 0, row, offset + place, board.load(writer, address(rounds, place), valid), valid);
    });
    writer.finish();
  }

  void merge_tiles() {
    const Expr round = launch_round();
    const Expr width = power_of_two(round, DType::I64) * tile();
    const Exprs shape = {rows_, ceil_div(length_, 2 * width), ceil_div(min(2 * width, kept_), share_)};
    const Expr pieces = product(shape);
    Writer writer(plan_, target_, "sort_merge", ceil_div(pieces, threads_), threads_);
    const Team team(writer, pieces, 1);
    const Exprs position = delinearize(team.unit, shape);
    const Expr& row = position[0];
    const Expr start = position[1] * 2 * width;
    const auto load = [&](const Expr& place) { return halves_->load(writer, half_of(round, row) + place); };

    writer.wait_for_inputs();
    merge_piece(
        writer, {length_, width, load}, start, position[2] * share_, select(team.active, share_, 0),
        [&](const Expr& at, const Exprs& tuple) { pass_on(writer, round + 1, row, start + at, tuple, boolean(true)); });
    writer.finish();
    plan_.launches.back().rounds = rounds_;
  }

  const Group& group_;
  const Stage& stage_;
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

void sort(const Group& group, const Target& target, Plan& plan) {
  if (extents_of(group.stages[0].inner)[0].as_int() != 0) Sorter(group, target, plan).write();
}

}  // namespace isorun::schedule
