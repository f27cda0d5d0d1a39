// Scans. On a GPU this is reduce-then-scan. A row is cut into chunks: one launch folds each chunk, and a second scans
// each, starting from the fold of those before it. No group waits for another, and the order of folding depends on the
// sizes alone.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// The consecutive elements that a thread takes at a time.
constexpr int kShare = 4;

/// Takes one element into `folded`, stores the result, and gives it.
Exprs scan_step(Writer& writer, const Stage& stage, const ExprMap& at, const Expr& valid, const Exprs& folded) {
  const Exprs next = writer.compute(combine_tuples(stage.combine, folded, instantiate(stage, at, valid).values));
  writer.store(instantiate(stage, with(at, stage.results, next), valid).stores);
  return next;
}

/// Whether many scans lie side by side on a CPU, so that a few of them at a time would use little of each page.
bool has_wide_steps(const Scan& group, const Target& target) {
  constexpr int64_t kLeastWidth = 128;
  constexpr int64_t kLeastSteps = 16;
  if (target.has_workgroups() || group.axes.empty() || group.stage.inner.size() != 1) return false;
  const auto is_along = [&](const Store& store) { return typical_stride(store.address, group.axes.back()) == 1; };
  return estimate(group.axes.back().extent()) >= kLeastWidth && std::ranges::all_of(group.stage.stores, is_along) &&
         typical_size(product(extents_of(group.stage.inner)), kLeastSteps) >= kLeastSteps;
}

/// Each step goes along a long run of neighbouring scans, whose folds wait in the cache.
void scan_side_by_side(const Scan& group, const Target& target, Plan& plan) {
  constexpr int64_t kRun = 1024;
  const Stage& stage = group.stage;
  const Expr width = group.axes.back().extent();
  Exprs shape = extents_of(group.axes);
  shape.back() = ceil_div(width, kRun);
  Writer writer(plan, target, "scan", product(shape));
  const Tuples folds(writer, stage.init, kRun);
  Exprs position = writer.compute_position(writer.group_id(), shape);
  const Expr first = position.back() * kRun;
  const auto along_run = [&](FunctionRef<Exprs(const ExprMap&, const VectorTrip&)> next) {
    vector_loop(writer, part_of(width, first, kRun), choose_lanes(width, target, 4), [&](const VectorTrip& trip) {
      position.back() = first + trip.position;
      folds.store(writer, trip.position, next(with({}, group.axes, position), trip));
    });
  };
  along_run([&](const ExprMap& at, const VectorTrip& trip) { return instantiate(stage, at, trip.valid).init; });
  writer.loop(stage.inner[0].extent(), [&](const Expr& step) {
    along_run([&](const ExprMap& at, const VectorTrip& trip) {
      return scan_step(writer, stage, with(at, stage.inner, {step}), trip.valid, folds.load(writer, trip.position));
    });
  });
  writer.finish();
}

void scan_in_order(const Scan& group, const Target& target, Plan& plan) {
  if (has_wide_steps(group, target)) return scan_side_by_side(group, target, plan);
  const Stage& stage = group.stage;
  for_each_point({group.buffers, group.axes, stage.inner, stage.stores}, target, plan, "scan",
                 [&](Writer& writer, const Point& point) {
                   run_in_order(writer, stage.inner, point.at, stage.init, point.lanes,
                                [&](const ExprMap& at, const Exprs& folded) {
                                  return scan_step(writer, stage, at, point.valid, folded);
                                });
                 });
}

/// Rows that are short, or many and side by side in memory, keep a GPU busy with one thread each.
bool suits_one_thread(const Scan& group, const Target& target) {
  constexpr int64_t kShort = 16;
  const int64_t longest = extents_of(group.stage.inner)[0].interval().high;
  const bool many = estimate(product(extents_of(group.axes))) >= int64_t{64} * target.compute_units;
  return longest <= kShort || (many && longest <= trips_per_launch(target) &&
                               !runs_along_rows(group.buffers, group.axes, group.stage.inner, exprs_of(group)));
}

/// A team takes a tile at a time, and a chunk is some tiles. The folds of a row's chunks fit one tile.
struct Chunking {
  Chunking(const Scan& group, const Target& target)
      : length(extents_of(group.stage.inner)[0]),
        threads(row_threads(target)),
        team(team_size(length, kShare, threads)),
        tile(int64_t{team} * kShare),
        tiles_in_chunk(max(ceil_div(length, tile * tile), 1)),
        chunks(length.interval().high <= tile ? 1 : ceil_div(length, tiles_in_chunk * tile)),
        units(product(extents_of(group.axes)) * chunks) {}

  Expr length;
  int threads;
  int team;
  int64_t tile;
  Expr tiles_in_chunk;
  Expr chunks;
  Expr units;
};

/// Writes either launch.
class ChunkScanner {
 public:
  ChunkScanner(const Scan& group, const Chunking& chunking, const Target& target, Plan& plan, const std::string& name)
      : stage_(group.stage),
        chunking_(chunking),
        writer_(plan, target, name, ceil_div(chunking.units, chunking.threads / chunking.team), chunking.threads),
        team_(writer_, chunking.units, chunking.team),
        scratch_(writer_, stage_.init, chunking.team > shuffle_reach(writer_) ? chunking.threads : 1),
        chunk_(floor_mod(team_.unit, chunking.chunks)),
        row_(with({}, group.axes, delinearize(floor_div(team_.unit, chunking.chunks), extents_of(group.axes)))) {
    writer_.wait_for_inputs();
  }

  void fold_chunks(const Tuples& folds) {
    folds.store(writer_, team_.unit, run_tiles(stage_.init, false), team_.active & eq(team_.member, 0));
    writer_.finish();
  }

  /// `folds` is null if no row has a second chunk.
  void scan_chunks(const Tuples* folds) {
    const auto fold_earlier = [&](const Expr& /*trip*/, const Exprs& /*init*/) {
      const Expr earlier = team_.member * kShare + lane_axis(kShare);
      const Expr valid = lt(earlier, chunk_);
      const Exprs loaded = folds->load(writer_, team_.unit - chunk_ + earlier, valid);
      return scan_team(scan_lanes(select_tuple(valid, loaded, stage_.init)).back()).total;
    };
    const Expr has_earlier = cast(DType::Index, gt(chunking_.chunks, 1));
    run_tiles(folds == nullptr ? stage_.init : writer_.fold(has_earlier, stage_.init, 1, fold_earlier), true);
    writer_.finish();
  }

 private:
  struct TeamScan {
    /// The fold of the tuples of the threads before this one, and that of all.
    Exprs before;
    Exprs total;
  };

  Exprs combine(const Exprs& first, const Exprs& second) {
    return writer_.compute(combine_tuples(stage_.combine, first, second));
  }

  /// The tuple of the thread whose number differs in the bit `distance`.
  Exprs exchange(const Exprs& tuple, int distance) {
    if (distance < shuffle_reach(writer_)) return shuffle_xor(writer_, tuple, distance);
    scratch_.store(writer_, writer_.thread_id(), tuple);
    writer_.barrier();
    const Expr partner = writer_.compute_index(writer_.thread_id() ^ distance, chunking_.threads);
    const Exprs other = writer_.compute(scratch_.load(writer_, partner));
    writer_.barrier();
    return other;
  }

  /// A butterfly that keeps the earlier tuple on the left, since `combine` need not commute.
  TeamScan scan_team(const Exprs& tuple) {
    TeamScan scan{stage_.init, tuple};
    for (int distance = 1; distance < chunking_.team; distance *= 2) {
      const Exprs other = exchange(scan.total, distance);
      const Expr is_later = eq(floor_mod(floor_div(team_.member, distance), 2), 1);
      scan.before = writer_.compute(select_tuple(is_later, combine(other, scan.before), scan.before));
      scan.total = combine(select_tuple(is_later, other, scan.total), select_tuple(is_later, scan.total, other));
    }
    return scan;
  }

  /// For each lane of a tuple of vectors, the fold up to and including it.
  std::vector<Exprs> scan_lanes(const Exprs& vectors) {
    kernel::Builder& ir = writer_.ir();
    const kernel::Values values = writer_.values(vectors);
    std::vector<Exprs> folds;
    for (int lane = 0; lane < kShare; ++lane) {
      Exprs tuple;
      for (const kernel::Value value : values) tuple.push_back(writer_.wrap(ir.extract(ir.splat(value, kShare), lane)));
      folds.push_back(lane == 0 ? tuple : combine(folds.back(), tuple));
    }
    return folds;
  }

  Exprs join_lanes(const std::vector<Exprs>& tuples) {
    Exprs vectors;
    for (size_t i = 0; i < tuples[0].size(); ++i) {
      kernel::Values lanes;
      for (const Exprs& tuple : tuples) lanes.push_back(writer_.value(tuple[i]));
      vectors.push_back(writer_.wrap(writer_.ir().build(lanes)));
    }
    return vectors;
  }

  /// Folds the chunk onto `start`.
  Exprs run_tiles(const Exprs& start, bool stores) {
    return writer_.fold(chunking_.tiles_in_chunk, start, 1, [&](const Expr& trip, const Exprs& carried) {
      const Expr first = (chunk_ * chunking_.tiles_in_chunk + trip) * chunking_.tile + team_.member * kShare;
      const Expr place = first + lane_axis(kShare);
      const Expr valid =
          team_.active & lt(known_divisor(chunking_.length) % kShare == 0 ? first : place, chunking_.length);
      const ExprMap at = with(row_, stage_.inner, {place});
      const std::vector<Exprs> folds = scan_lanes(instantiate(stage_, at, valid).values);
      const TeamScan scan = scan_team(folds.back());
      if (stores) {
        const Exprs results = combine(combine(carried, scan.before), join_lanes(folds));
        writer_.store(instantiate(stage_, with(at, stage_.results, results), valid).stores);
      }
      return combine(carried, scan.total);
    });
  }

  const Stage& stage_;
  const Chunking& chunking_;
  Writer writer_;
  Team team_;
  Tuples scratch_;
  Expr chunk_;
  ExprMap row_;
};

}  // namespace

void scan(const Scan& group, const Target& target, Plan& plan) {
  if (!target.has_workgroups() || suits_one_thread(group, target)) return scan_in_order(group, target, plan);
  const Chunking chunking(group, target);
  if (chunking.chunks.as_int() == 1) return ChunkScanner(group, chunking, target, plan, "scan").scan_chunks(nullptr);

  const Tuples folds(plan, group.stage.init, chunking.units);
  ChunkScanner(group, chunking, target, plan, "scan_totals").fold_chunks(folds);
  plan.launches.back().run_only_if(gt(chunking.chunks, 1));
  ChunkScanner(group, chunking, target, plan, "scan").scan_chunks(&folds);
}

}  // namespace isorun::compiler::schedule
