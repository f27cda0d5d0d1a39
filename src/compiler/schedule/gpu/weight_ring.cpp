// Decoding a token is a chain of short launches, between which memory would stand idle. So the groups of a product fill
// their rings while earlier launches still run. Copies to shared memory also keep more bytes in flight than loads can.
//
// A group takes its share of the columns in rounds. In each, its workers lie side by side and along K, and take a chunk
// in each trip. A thread reads only what it has copied itself, so the ring needs no barriers.
#include "compiler/schedule/gpu/weight_ring.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/tile.h"

namespace isorun::compiler::schedule {
namespace {

/// The elements that one thread copies for a load. A copy has at least four bytes.
int copied_elements(const Expr& load) { return std::max(lanes_of(load), 4 / byte_size(load.type())); }

struct RingShape {
  /// Workers side by side, and along K.
  int tiles = 1;
  int slices = 1;
  int64_t rounds = 1;
  int64_t trips = 1;
  /// The trips that the ring holds.
  int64_t depth = 1;

  int threads() const { return tiles * slices * kWorkerThreads; }
  int64_t columns() const { return rounds * tiles * kWorkerColumns; }
  int64_t runs() const { return trips * slices * kChunkRuns; }
};

RingShape choose_ring_shape(const WeightRuns& weights, const Target& target) {
  // Measured on an H100. One wave of groups is best, since each has a start in which it fetches nothing. Packed
  // weights take more threads to unpack. Where a wave would be very long, short groups even out the work.
  constexpr int kWorkers = 8;
  constexpr int64_t kMostRounds = 8;
  constexpr int64_t kShortRounds = 2;
  constexpr int64_t kMostResident = 4;
  const int64_t resident = weights.loads(0, 0).size() == 1 ? 2 : 3;
  const int64_t chunks = divide_up(weights.runs(), kChunkRuns);
  RingShape shape{.slices = static_cast<int>(std::min<int64_t>(std::bit_floor<uint64_t>(chunks), kWorkers))};
  shape.tiles = kWorkers / shape.slices;
  shape.trips = divide_up(chunks, shape.slices);
  const int64_t rounds = divide_up(estimate(weights.columns()), int64_t{shape.tiles} * kWorkerColumns);
  shape.rounds = divide_up(rounds, resident * target.compute_units);
  const bool is_one_wave = shape.rounds <= kMostRounds;
  if (!is_one_wave) shape.rounds = kShortRounds;
  int64_t trip_bytes = 0;
  for (const Expr& load : weights.loads(0, 0))
    trip_bytes += int64_t{2} * shape.threads() * copied_elements(load) * byte_size(load.type());
  // A unit's rings leave room for the launches before and after.
  const int64_t on_unit =
      is_one_wave ? divide_up(divide_up(rounds, shape.rounds), target.compute_units) : kMostResident;
  const int64_t room = target.shared_bytes / 3 / on_unit;
  shape.depth = std::min(std::max<int64_t>((room + trip_bytes / 2) / trip_bytes, 2), shape.rounds * shape.trips);
  return shape;
}

class WeightRing {
 public:
  WeightRing(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, DType inputs,
             const Target& target, Plan& plan)
      : weights_(weights),
        type_(inputs),
        shape_(choose_ring_shape(weights, target)),
        run_pitch_(staged_run_pitch(weights.length(), inputs)),
        prologue_(group, axes, inputs, 8, true, groups(), target, plan),
        epilogue_(group, axes, plan),
        writer_(plan, target, format("gemv_ring_{}x{}", shape_.columns(), shape_.depth), groups(), shape_.threads()),
        staged_(writer_.add_memory(kernel::Space::Shared, inputs, shape_.runs() * run_pitch_)),
        partials_(writer_.add_memory(kernel::Space::Shared, DType::F32, shape_.slices * shape_.columns())),
        first_column_(writer_.group_id() * shape_.columns()) {
    for (const Expr& load : weights.loads(0, 0))
      rings_.push_back(writer_.add_memory(kernel::Space::Shared, load.type(),
                                          shape_.depth * 2 * shape_.threads() * copied_elements(load)));
    const Exprs thread = writer_.compute_position(writer_.thread_id(), {shape_.tiles, shape_.slices, 8, kChunkRuns});
    tile_ = thread[0];
    slice_ = thread[1];
    line_ = thread[2];
    quarter_ = thread[3];
  }

  void write(const Expr& applies) {
    // Loads that are done together cost one wait for memory.
    std::vector<Stage> early = prologue_.steps(writer_);
    early.insert(early.end(), {{.stores = staging()}, {.stores = epilogue()}});
    Exprs constants;
    Exprs inputs;
    for (const Expr& load : first_loads(early, partials_))
      (writer_.describe(static_cast<int>(load.id())).constant ? constants : inputs).push_back(load);
    ExprMap held = with({}, constants, writer_.compute(constants));
    for (int64_t step = 0; step < shape_.depth; ++step) fetch(step / shape_.trips, step % shape_.trips, step);
    writer_.wait_for_inputs();
    held = with(std::move(held), inputs, writer_.compute(inputs));
    const ExprMap folded = prologue_.fold(writer_, held);
    writer_.store(instantiate(instantiate(staging(), held), folded));
    writer_.barrier();
    writer_.loop(shape_.rounds, [&](const Expr& round) { take_round(round); });
    writer_.barrier();
    writer_.store(instantiate(early.back().stores, held));
    finish_stream(writer_, prologue_, epilogue_, applies);
  }

 private:
  Expr groups() const { return ceil_div(weights_.columns(), shape_.columns()); }
  Expr column_of(const Expr& round, int half) const {
    return epilogue_.column_at(first_column_ + column_in_group(round, half));
  }
  Expr column_in_group(const Expr& round, int half) const {
    return (round * shape_.tiles + tile_) * kWorkerColumns + half * 8 + line_;
  }
  Expr run_of(const Expr& trip) const { return (trip * shape_.slices + slice_) * kChunkRuns + quarter_; }

  Expr ring_address(const Expr& load, const Expr& slot, int half) const {
    return ((slot * 2 + half) * shape_.threads() + writer_.thread_id()) * copied_elements(load);
  }

  /// Starts the copies for a trip. They bring zeros for weights that do not exist.
  void fetch(const Expr& round, const Expr& trip, const Expr& slot) {
    const Expr has_work = lt(round, shape_.rounds);
    writer_.when(has_work, [&] {
      for (const int half : {0, 1}) {
        const Expr column = column_of(round, half);
        const Exprs loads = weights_.loads(column, run_of(trip));
        for (size_t i = 0; i < loads.size(); ++i) {
          const int width = copied_elements(loads[i]);
          const Expr start = substitute(loads[i].position()[0], {{lane_axis(lanes_of(loads[i])), 0}});
          const Expr source = writer_.load(static_cast<int>(loads[i].id()),
                                           lanes_of(loads[i]) == width ? start : floor_div(start, width) * width,
                                           lt(run_of(trip), weights_.runs()) & lt(column, weights_.columns()));
          start_copy(writer_, source, rings_[i], ring_address(loads[i], slot, half), width, /*streams=*/true);
        }
      }
    });
    writer_.ir().append({.op = kernel::Op::AsyncCommit});
  }

  Stores staging() const {
    const MatrixOperand& inputs = prologue_.inputs();
    const int run = weights_.length();
    Stores stores;
    for (int64_t first = 0; first < shape_.runs() * run; first += int64_t{shape_.threads()} * inputs.width) {
      const Expr k = first + writer_.thread_id() * inputs.width;
      const Expr exists = lt(k, shape_.runs() * run);
      stores.push_back({staged_, floor_div(k, run) * run_pitch_ + floor_mod(k, run) + lane_axis(inputs.width),
                        cast(type_, inputs.read({}, 0, k, exists)), exists});
    }
    return stores;
  }

  WeightRuns::Run read_ring(const Expr& round, const Expr& trip, const Expr& slot, int half) {
    WeightRuns::Run run{column_of(round, half), run_of(trip)};
    const Exprs loads = weights_.loads(run.column, run.number);
    Exprs copies;
    for (size_t i = 0; i < loads.size(); ++i) {
      const int width = copied_elements(loads[i]);
      const Expr place = lanes_of(loads[i]) == width ? lane_axis(width) : floor_mod(loads[i].position()[0], width);
      copies.push_back(writer_.load(rings_[i], ring_address(loads[i], slot, half) + place));
    }
    run.held = with({}, loads, writer_.compute(copies));
    return run;
  }

  void take_round(const Expr& round) {
    const Exprs zeros = writer_.wrap(kernel::Values(2, writer_.ir().constant({DType::F32, 4}, 0)));
    const Exprs sums = writer_.fold(shape_.trips, zeros, 1, [&](const Expr& trip, const Exprs& carried) {
      const Expr step = round * shape_.trips + trip;
      const Expr slot = floor_mod(step, shape_.depth);
      writer_.ir().append(
          {.op = kernel::Op::AsyncWait, .attribute = kernel::InFlight{static_cast<int>(shape_.depth) - 1}});
      const std::array runs = {read_ring(round, trip, slot, 0), read_ring(round, trip, slot, 1)};
      fetch(floor_div(step + shape_.depth, shape_.trips), floor_mod(step + shape_.depth, shape_.trips), slot);
      return multiply_runs(writer_, weights_, runs, type_, false, carried, [&](int, int place) {
        return writer_.value(writer_.load(staged_, run_of(trip) * run_pitch_ + place + lane_axis(8)));
      });
    });
    const kernel::Value total = writer_.value(sums[0] + sums[1]);
    for (const int half : {0, 1}) {
      writer_.store(partials_, slice_ * shape_.columns() + column_in_group(round, half),
                    writer_.wrap(writer_.ir().extract(total, 2 * half)), eq(quarter_, 0));
    }
  }

  Stores epilogue() const {
    const auto sum_at = [&](const Expr& column) {
      Expr sum = writer_.load(partials_, column);
      for (int slice = 1; slice < shape_.slices; ++slice)
        sum = sum + writer_.load(partials_, slice * shape_.columns() + column);
      return sum;
    };
    Stores stores;
    for (int64_t first = 0; first < shape_.columns(); first += shape_.threads()) {
      const Expr column = first + writer_.thread_id();
      std::ranges::move(epilogue_.stores({}, 0, first_column_, column, sum_at, lt(column, shape_.columns())),
                        std::back_inserter(stores));
    }
    return stores;
  }

  const WeightRuns& weights_;
  DType type_;
  RingShape shape_;
  int run_pitch_;
  StreamPrologue prologue_;
  StreamEpilogue epilogue_;
  Writer writer_;
  int staged_;
  int partials_;
  /// One for each of a run's loads.
  std::vector<int> rings_;

  Expr first_column_;
  /// The thread's worker, and its place there.
  Expr tile_;
  Expr slice_;
  Expr line_;
  Expr quarter_;
};

}  // namespace

bool suits_weight_ring(const ContractAxes& axes, const WeightRuns& weights, const Target& target) {
  // All the inputs lie in shared memory.
  const int64_t input_bytes = weights.runs() * staged_run_pitch(weights.length(), DType::F16) * 2;
  return target.has(feature::kAsyncCopy) && axes.batch.empty() && weights.first_column().is_constant() &&
         input_bytes <= target.shared_bytes / 3;
}

void add_weight_ring(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, DType inputs,
                     const Expr& applies, const Target& target, Plan& plan) {
  WeightRing(group, axes, weights, inputs, target, plan).write(applies);
}

}  // namespace isorun::compiler::schedule
