// GEMV on GPUs: a few rows times weights that are read once, at the speed of memory.
//
// Weights go straight from memory to registers, and the first of them are fetched before the inputs are ready. Slices
// of a group divide the chunks, and add their sums through shared memory, where the inputs also lie.
#include "compiler/schedule/gpu/matrix_vector.h"

#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/split_sums.h"
#include "compiler/schedule/gpu/weight_ring.h"

namespace isorun::compiler::schedule {
namespace {

/// The N of MatrixMultiply.
constexpr int kUnitRows = 8;

bool streams_on_matrix_unit(DType inputs, const Target& target) {
  return is_half(inputs) && find_matrix_instruction(target, MatrixUnit::Warp, inputs, inputs);
}

int rows_at_once(DType inputs, const Target& target) { return streams_on_matrix_unit(inputs, target) ? 16 : 4; }

struct StreamShape {
  int rows = 1;
  /// Workers side by side, and along K.
  int tiles = 1;
  int slices = 1;
  /// The chunks that a worker takes in one trip, and has in flight.
  int held = 1;
  int64_t trips = 1;
  /// The groups that share K. If there are several, a second launch adds their sums.
  int splits = 1;
  /// Of the inputs in shared memory.
  DType type = DType::F32;
  int run = 0;

  int threads() const { return tiles * slices * kWorkerThreads; }
  int columns() const { return tiles * kWorkerColumns; }
  int trip_runs() const { return slices * held * kChunkRuns; }
  int vector() const { return 16 / byte_size(type); }
  int run_pitch() const { return staged_run_pitch(run, type); }
  /// The padding spreads two rows over the banks.
  int row_pitch() const {
    return (trip_runs() * run_pitch() + 8 * vector() - 1) / (8 * vector()) * 8 * vector() + 4 * vector();
  }
  /// The partial sums of each result.
  int parts() const { return is_half(type) ? slices : slices * kChunkRuns; }
  int64_t shared_bytes() const { return int64_t{rows} * (row_pitch() * byte_size(type) + parts() * columns() * 4); }
};

StreamShape choose_stream_shape(const WeightRuns& weights, int rows, int64_t batch, DType inputs, bool may_split,
                                const Target& target) {
  constexpr int kMostStagedBytes = 128;
  constexpr int64_t kLeastSplit = 2048;
  StreamShape shape{.rows = rows,
                    .slices = std::min(target.max_threads / kWorkerThreads, 8),
                    .type = streams_on_matrix_unit(inputs, target) ? inputs : DType::F32,
                    .run = weights.length()};
  int registers = 0;
  for (const Expr& load : weights.loads(0, 0))
    registers += 2 * std::max(lanes_of(load) * byte_size(load.type()) / 4, 1);
  // Plain weights need no registers to be taken apart in, and neither do those that the matrix unit takes in pairs.
  const bool is_plain = weights.loads(0, 0).size() == 1;
  const int most_registers = is_plain ? 64 : is_half(shape.type) ? 56 : 28;
  const int most_held = static_cast<int>(std::bit_floor<unsigned>(std::max(most_registers / registers, 1)));
  const int64_t chunks = divide_up(weights.runs(), kChunkRuns);
  const int64_t tiles = batch * divide_up(estimate(weights.columns()), kWorkerColumns);
  // Tiles side by side share the inputs, and slices get the whole sum in flight sooner.
  while (shape.slices > 1 &&
         (chunks <= shape.slices / 2 || (tiles * 10 >= int64_t{18} * shape.tiles * target.compute_units &&
                                         (rows > 1 || chunks <= shape.slices / 2 * most_held)))) {
    shape.slices /= 2;
    shape.tiles *= 2;
  }
  if (rows > 1 && is_half(shape.type)) {
    // A group of few columns would read more inputs than weights.
    while (may_split && shape.tiles < 4 && shape.slices > 1 &&
           weights.runs() * shape.run >= 2 * shape.splits * kLeastSplit) {
      shape.slices /= 2;
      shape.tiles *= 2;
      shape.splits *= 2;
    }
    // Several rows make each trip long, and where groups are few, only more workers hide that.
    if (target.shared_bytes > 48 << 10 && chunks >= int64_t{4} * shape.slices * shape.splits &&
        tiles * shape.splits <= int64_t{2} * shape.tiles * target.compute_units)
      shape.slices *= 2;
  }
  const auto is_too_large = [&] {
    return shape.shared_bytes() > target.shared_bytes ||
           rows * shape.trip_runs() * shape.run * byte_size(shape.type) > kMostStagedBytes * shape.threads();
  };
  for (shape.held = most_held; shape.held > 1 && is_too_large();) --shape.held;
  while (shape.slices > 1 && is_too_large()) shape.slices /= 2;
  const int64_t own = divide_up(chunks, shape.splits);
  shape.trips = divide_up(own, int64_t{shape.slices} * shape.held);
  shape.held = static_cast<int>(divide_up(own, shape.slices * shape.trips));
  return shape;
}

class WeightStream {
 public:
  /// The group's epilogue sees its number among the splits as the Axis `split`.
  WeightStream(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, const StreamShape& shape,
               const Expr& split, DType inputs, const Expr& rows, const Target& target, Plan& plan)
      : axes_(axes),
        weights_(weights),
        shape_(shape),
        rows_(rows),
        prologue_(group, axes, inputs, shape.vector(), shape.rows == 1, product(grid()), target, plan),
        epilogue_(group, axes, plan),
        writer_(plan, target, format("gemv_{}x{}x{}", shape.rows, shape.columns(), shape.trip_runs() * shape.run),
                product(grid()), shape.threads()),
        staged_(writer_.add_memory(kernel::Space::Shared, shape.type, int64_t{shape.rows} * shape.row_pitch())),
        partials_(writer_.add_memory(kernel::Space::Shared, DType::F32,
                                     int64_t{shape.parts()} * shape.rows * shape.columns())) {
    const Exprs place = writer_.compute_position(writer_.group_id(), grid());
    batch_ = with(with({}, axes.batch, place), {split}, {place.end()[-3]});
    first_trip_ = place.end()[-3] * shape.trips;
    first_column_ = place.end()[-2] * shape.columns();
    first_row_ = place.back() * shape.rows;
    const Exprs thread = writer_.compute_position(writer_.thread_id(), {shape.tiles, shape.slices, 8, kChunkRuns});
    tile_ = thread[0];
    slice_ = thread[1];
    line_ = thread[2];
    quarter_ = thread[3];
  }

  void write(const Expr& applies) {
    // Weights that an input chooses cannot be fetched early.
    const Expr chosen = substitute(weights_.first_column(), batch_);
    if (!chosen.is_constant()) writer_.wait_for_inputs();
    matrix_ = floor_div(chosen, kWorkerColumns);
    matrix_ = writer_.compute_index(matrix_, matrix_.interval().high + 1) * kWorkerColumns;
    Exprs state(accumulator_count(), constant(DType::F32, 0));
    if (uses_unit()) state = writer_.wrap(kernel::Values(state.size(), writer_.ir().constant({DType::F32, 4}, 0)));
    for (int chunk = 0; chunk < shape_.held; ++chunk) append(state, fetch_weights(0, chunk));
    if (chosen.is_constant()) writer_.wait_for_inputs();
    append(state, fetch_inputs(0));
    const Stores results = epilogue();
    const Exprs extras = loads_to_hold(results);
    const ExprMap held = with({}, extras, writer_.compute(extras));
    folded_ = prologue_.fold(writer_, {});

    state = writer_.fold(shape_.trips, state, 1, [&](const Expr& trip, const Exprs& now) { return take(trip, now); });
    store_partials(state);
    writer_.barrier();
    writer_.store(instantiate(results, held));
    finish_stream(writer_, prologue_, epilogue_, applies);
  }

 private:
  static void append(Exprs& list, const Exprs& more) { list.insert(list.end(), more.begin(), more.end()); }

  Exprs grid() const {
    Exprs shape = extents_of(axes_.batch);
    append(shape, {shape_.splits, ceil_div(weights_.columns(), shape_.columns()), ceil_div(rows_, shape_.rows)});
    return shape;
  }

  bool uses_unit() const { return is_half(shape_.type); }
  size_t accumulator_count() const { return uses_unit() ? 2 : 2 * shape_.rows; }

  Expr column_in_group(int half) const { return tile_ * kWorkerColumns + half * 8 + line_; }
  Expr run_in_trip(int chunk) const { return (slice_ * shape_.held + chunk) * kChunkRuns + quarter_; }

  WeightRuns::Run run_at(const Expr& trip, int chunk, int half) const {
    return {matrix_ + epilogue_.column_at(first_column_ + column_in_group(half)),
            (first_trip_ + trip) * shape_.trip_runs() + run_in_trip(chunk)};
  }

  Exprs fetch_weights(const Expr& trip, int chunk) {
    Exprs loads;
    for (const int half : {0, 1}) {
      const WeightRuns::Run run = run_at(trip, chunk, half);
      const Expr exists = lt(run.number, weights_.runs()) & lt(run.column - matrix_, weights_.columns());
      for (const Expr& load : weights_.loads(run.column, run.number)) loads.push_back(predicated(load, exists));
    }
    Exprs values;
    // Each keeps its lanes, even where it is known to read nothing.
    const Exprs forms = weights_.loads(0, 0);
    for (size_t i = 0; i < loads.size(); ++i)
      values.push_back(writer_.wrap(writer_.ir().splat(writer_.value(loads[i]), lanes_of(forms[i % forms.size()]))));
    return values;
  }

  Expr staged_address(const Expr& row, const Expr& run, const Expr& place) const {
    return row * shape_.row_pitch() + run * shape_.run_pitch() + place;
  }

  /// This thread's share of bringing a trip's inputs to shared memory.
  Stores staging(const Expr& trip) const {
    const int length = shape_.trip_runs() * shape_.run;
    const int vectors = length / inputs_.width;
    Stores stores;
    for (int first = 0; first < shape_.rows * vectors; first += shape_.threads()) {
      const Expr number = first + writer_.thread_id();
      const Expr exists = lt(number, shape_.rows * vectors);
      const Expr row = shape_.rows == 1 ? Expr(0) : floor_div(number, vectors);
      const Expr k = (number - row * vectors) * inputs_.width;
      const Expr place = floor_mod(k, shape_.run) + lane_axis(inputs_.width);
      stores.push_back(
          {staged_, staged_address(row, floor_div(k, shape_.run), place),
           cast(shape_.type, inputs_.read(batch_, first_row_ + row, (first_trip_ + trip) * length + k, exists)),
           exists});
    }
    return stores;
  }

  Exprs loads_to_hold(const Stores& stores) const { return first_loads({{.stores = stores}}, partials_); }

  /// One trip. The state is the accumulators, the weights in flight and the inputs in flight.
  Exprs take(const Expr& trip, const Exprs& state) {
    const size_t per_run = weights_.loads(0, 0).size();
    auto next = state.begin() + static_cast<int64_t>(accumulator_count());
    Exprs accumulators(state.begin(), next);
    const bool is_last = shape_.trips == 1;
    // The loads of one trip are listed once and then placed, so that all trips hold the same.
    const Stores stores = staging(any_trip_);
    const Exprs loads = loads_to_hold(stores);
    const ExprMap now = with(folded_, {any_trip_}, {trip});
    if (!is_last) writer_.barrier();
    writer_.store(
        instantiate(instantiate(stores, with({}, loads, Exprs(state.end() - std::ssize(loads), state.end()))), now));
    const Exprs later_inputs = is_last ? Exprs() : fetch_inputs(trip + 1);
    writer_.barrier();

    Exprs later;
    for (int chunk = 0; chunk < shape_.held; ++chunk) {
      std::array<WeightRuns::Run, 2> runs;
      for (const int half : {0, 1}) {
        WeightRuns::Run& run = runs[half] = run_at(trip, chunk, half);
        run.held = with({}, weights_.loads(run.column, run.number), Exprs(next, next + static_cast<int64_t>(per_run)));
        next += static_cast<int64_t>(per_run);
      }
      accumulators = uses_unit() ? multiply_on_unit(runs, chunk, accumulators) : multiply(runs, chunk, accumulators);
      if (!is_last) append(later, fetch_weights(trip + 1, chunk));
    }
    append(accumulators, later);
    append(accumulators, later_inputs);
    return accumulators;
  }

  Exprs fetch_inputs(const Expr& trip) {
    Exprs values;
    for (const Expr& load : loads_to_hold(staging(any_trip_))) {
      const kernel::Value value = writer_.value(substitute(load, {&any_trip_, 1}, {&trip, 1}));
      values.push_back(writer_.wrap(writer_.ir().splat(value, lanes_of(load))));
    }
    return values;
  }

  kernel::Value read_inputs(const Expr& row, int chunk, int place) {
    return writer_.value(
        writer_.load(staged_, staged_address(row, run_in_trip(chunk), place + lane_axis(shape_.vector()))));
  }

  Exprs multiply_on_unit(const std::array<WeightRuns::Run, 2>& runs, int chunk, const Exprs& accumulators) {
    return multiply_runs(writer_, weights_, runs, shape_.type, shape_.rows > 1, accumulators,
                         [&](int block, int place) {
                           return read_inputs(shape_.rows == 1 ? Expr(0) : block * kUnitRows + line_, chunk, place);
                         });
  }

  Exprs multiply(const std::array<WeightRuns::Run, 2>& runs, int chunk, Exprs accumulators) {
    const std::array parts = {weights_.as_floats(writer_, runs[0]), weights_.as_floats(writer_, runs[1])};
    for (size_t i = 0; i < parts[0].size(); ++i) {
      Exprs sums(accumulators.size(), constant(DType::F32, 0));
      for (int first = 0; first < std::ssize(parts[0][i].values); first += shape_.vector()) {
        for (int row = 0; row < shape_.rows; ++row) {
          const kernel::Value inputs = read_inputs(row, chunk, parts[0][i].place + first);
          for (int j = 0; j < 2 * shape_.vector(); ++j) {
            Expr& sum = sums[2 * row + j % 2];
            const Expr input = writer_.wrap(writer_.ir().extract(inputs, j / 2));
            sum = writer_.compute({mul_add(parts[j % 2][i].values[first + j / 2], input, sum)})[0];
          }
        }
      }
      for (size_t j = 0; j < sums.size(); ++j)
        accumulators[j] = mul_add(sums[j], parts[j % 2][i].scale, accumulators[j]);
    }
    return writer_.compute(accumulators);
  }

  Expr partial_address(const Expr& part, const Expr& row, const Expr& column) const {
    return (part * shape_.rows + row) * shape_.columns() + column;
  }

  void store_partials(Exprs accumulators) {
    accumulators.resize(accumulator_count());
    if (uses_unit() && shape_.rows == 1) accumulators = writer_.compute({accumulators[0] + accumulators[1]});
    for (size_t i = 0; i < accumulators.size(); ++i) {
      if (!uses_unit()) {
        writer_.store(partials_,
                      partial_address(slice_ * kChunkRuns + quarter_, i / 2, column_in_group(static_cast<int>(i % 2))),
                      accumulators[i]);
        continue;
      }
      for (int lane = 0; lane < 4; ++lane) {
        const Expr row = i * kUnitRows + quarter_ * 2 + lane % 2;
        writer_.store(partials_, partial_address(slice_, row, column_in_group(lane / 2)),
                      writer_.wrap(writer_.ir().extract(writer_.value(accumulators[i]), lane)), lt(row, shape_.rows));
      }
    }
  }

  Stores epilogue() const {
    Stores stores;
    const int results = shape_.rows * shape_.columns();
    for (int first = 0; first < results; first += shape_.threads()) {
      const Expr number = first + writer_.thread_id();
      const Expr exists = lt(number, results);
      const Expr row = floor_mod(floor_div(number, shape_.columns()), shape_.rows);
      const auto sum_at = [&](const Expr& column) {
        Expr sum = writer_.load(partials_, partial_address(0, row, column));
        for (int part = 1; part < shape_.parts(); ++part)
          sum = sum + writer_.load(partials_, partial_address(part, row, column));
        return sum;
      };
      std::ranges::move(epilogue_.stores(batch_, first_row_ + row, first_column_, floor_mod(number, shape_.columns()),
                                         sum_at, exists & lt(first_row_ + row, rows_)),
                        std::back_inserter(stores));
    }
    return stores;
  }

  const ContractAxes& axes_;
  const WeightRuns& weights_;
  StreamShape shape_;
  Expr rows_;
  StreamPrologue prologue_;
  const MatrixOperand& inputs_ = prologue_.inputs();
  StreamEpilogue epilogue_;
  Writer writer_;
  int staged_;
  int partials_;
  /// The last trip fetches for one more.
  Expr any_trip_ = writer_.plan().names.axis(shape_.trips + 1);

  ExprMap batch_;
  /// What the prologue has folded.
  ExprMap folded_;
  Expr first_column_;
  Expr first_row_;
  Expr first_trip_;
  /// The first column of the chosen matrix.
  Expr matrix_;
  /// The thread's worker, and its place there.
  Expr tile_;
  Expr slice_;
  Expr line_;
  Expr quarter_;
};

}  // namespace

int most_streamed_rows(DType inputs, const Target& target) { return 2 * rows_at_once(inputs, target); }

void add_matrix_vector(const Contraction& group, const ContractAxes& axes, const WeightRuns& weights, DType inputs,
                       const Expr& applies, const Target& target, Plan& plan) {
  const Expr rows = product(extents_of(axes.rows));
  const int64_t batch = typical_size(product(extents_of(axes.batch)));
  const auto add = [&](int at_once, const Expr& count, const Expr& condition) {
    if (condition.is_false()) return;
    const bool has_readers = plan.neighbours.chain != nullptr && plan.neighbours.chain->result >= 0;
    const StreamShape shape = choose_stream_shape(weights, at_once, batch, inputs, !has_readers, target);
    const Expr split = plan.names.axis(shape.splits);
    const size_t first = plan.launches.size();
    with_splits(group, split, condition, target, plan, [&](const Stores& epilogue) {
      Contraction part = group;
      part.epilogue = epilogue;
      WeightStream(part, axes, weights, shape, split, inputs, count, target, plan).write(condition);
    });
    if (shape.splits > 1) plan.idle_unless(first + 1, condition);
  };
  const Expr is_one_row = known_divisor(rows) == 1 ? eq(rows, 1) : boolean(false);
  if (!(applies & is_one_row).is_false() && streams_on_matrix_unit(inputs, target) &&
      suits_weight_ring(axes, weights, target)) {
    add_weight_ring(group, axes, weights, inputs, applies & is_one_row, target, plan);
  } else {
    add(1, 1, applies & is_one_row);
  }
  add(rows_at_once(inputs, target), rows, applies & !is_one_row);
}

}  // namespace isorun::compiler::schedule
