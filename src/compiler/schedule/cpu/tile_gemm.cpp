// GEMM and convolution on bytes or BF16 in tile registers.
//
// A unit is a band of 32 rows by a strip of 32 columns, and takes the whole sum at once. The tile unit works beside the
// vector units, so each step of a unit's sum also takes a few rows of the unit before it through the epilogue, and asks
// for a few of the lines that later units read.
#include "compiler/schedule/cpu/tile_gemm.h"

#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/dot_operands.h"
#include "compiler/schedule/cpu/tile_blocking.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

class TileGemm {
 public:
  /// The summed axes of `group` start with the patch's taps.
  TileGemm(const Contraction& group, const DotScheme& scheme, const TileBlocking& blocking, const Target& target,
           Plan& plan)
      : group_(group),
        scheme_(scheme),
        blocking_(blocking),
        patch_(blocking.patch),
        axes_(classify_axes(group)),
        columns_(estimate(product(extents_of(axes_.columns)))),
        depth_(scheme.unit.shape.k),
        steps_(estimate(product(extents_of(patch_.tap_axes()))) * blocking.line_tiles),
        weights_(pack_second(group, scheme, target, plan, patch_.tap_axes().size())),
        writer_(plan, target, format("tiles{}_{}x{}", scheme.steps(), kTileSpan, kTileSpan), product(task_shape())),
        sums_(scratch(scheme.unit.accumulator, (kTileLines + kTileSpan) * kTileSpan)) {}

  void write() {
    Exprs task = writer_.compute_position(writer_.group_id(), task_shape());
    if (blocking_.strips_first) std::swap(task.back(), task.end()[-2]);
    batch_ = with({}, axes_.batch, task);
    first_place_ = task.end()[-2] * block_places();
    place_count_ = min(patch_.places() - first_place_, block_places());
    first_strip_ = task.back() * blocking_.strips;
    bands_ = ceil_div(place_count_, kTileSpan);
    strips_ = min(divide_up(columns_, kTileSpan) - first_strip_, blocking_.strips);
    if (blocking_.row_pitch == 0) copy_patch();
    prefetch_first_unit();
    if (scheme_.rows.has_zero()) {
      ones_ = scratch(scheme_.rows.stored.type(), depth_);
      column_sums_ = scratch(scheme_.unit.accumulator, blocking_.strips.interval().high * kTileSpan);
      fill_line(writer_, ones_, 0, depth_, 1);
    }

    // A unit with no rows comes before the first, and the last is finished after the loop.
    const Expr inner = blocking_.strips_first ? bands_ : strips_;
    const Exprs last = writer_.fold(bands_ * strips_, {0, 0, 0, 0, 0}, 1, [&](const Expr&, const Exprs& state) {
      const Unit unit = unit_at(state[0], state[1]);
      multiply(unit, unit_at(state[2], state[3]), state[4]);
      const Expr wraps = eq(state[1] + 1, inner);
      return Exprs{select(wraps, state[0] + 1, state[0]), select(wraps, 0, state[1] + 1), state[0], state[1],
                   rows_of(unit)};
    });
    finish_rows(unit_at(last[2], last[3]), 0, last[4]);
    writer_.finish();
  }

 private:
  /// Counted within the task's block.
  struct Unit {
    Expr band;
    Expr strip;
  };

  /// Lines of a buffer.
  struct Lines {
    int buffer = 0;
    Expr first;
    Expr pitch;
  };

  /// The tile registers, after the four of sums.
  static constexpr int kLeft = 4;
  static constexpr int kRight = 6;
  /// Memory is faster when several pages are read at once. So the lines of a step are fetched in runs of that many.
  static constexpr int kStreams = 4;
  static constexpr int kRuns = kTileSpan / kStreams;

  int scratch(DType type, int64_t elements) { return writer_.add_memory(kernel::Space::Shared, type, elements); }
  Expr block_places() const { return blocking_.bands * kTileSpan; }

  /// Neighbouring tasks, which go to one thread, share the larger operand.
  Exprs task_shape() const {
    Exprs shape = appended(extents_of(axes_.batch), ceil_div(patch_.places(), block_places()));
    shape.push_back(ceil_div(divide_up(columns_, kTileSpan), blocking_.strips));
    if (blocking_.strips_first) std::swap(shape.back(), shape.end()[-2]);
    return shape;
  }

  Unit unit_at(const Expr& outer, const Expr& inner) {
    return {writer_.compute_index(blocking_.strips_first ? inner : outer, blocking_.bands),
            writer_.compute_index(blocking_.strips_first ? outer : inner, blocking_.strips)};
  }

  Expr rows_of(const Unit& unit) const {
    return part_of(patch_.places(), first_place_ + unit.band * kTileSpan, kTileSpan);
  }
  Expr first_column(const Unit& unit) const { return (first_strip_ + unit.strip) * kTileSpan; }

  /// An odd number of the cache's lines, so that the lines of a tile fall into different sets.
  int64_t copy_pitch() const { return (blocking_.line_tiles | 1) * depth_; }
  Expr copy_address(const Expr& plane, const Expr& place) const {
    return (plane * (block_places().interval().high + patch_.reach()) + place) * copy_pitch();
  }

  void copy_patch() {
    copies_ = scratch(scheme_.rows.stored.type(), *copy_address(patch_.planes(), 0).as_int() + kLineSlack);
    const Expr operand = substitute(scheme_.rows.stored, batch_);
    const Expr count = place_count_ + patch_.reach();
    const int64_t length = blocking_.line_tiles * depth_;
    writer_.loop(patch_.planes(), [&](const Expr& plane) {
      writer_.loop(count, [&](const Expr& place) {
        copy_line(writer_, patch_.line_at(writer_, operand, plane, first_place_ + place), patch_.line_axes(), {},
                  copies_, copy_address(plane, place), length);
      });
      writer_.loop(round_up(place_count_, kTileLines) - place_count_, [&](const Expr& extra) {
        fill_line(writer_, copies_, copy_address(plane, count + extra), length, 0);
      });
    });
  }

  /// How far a tile of rows that are read in place moves back, so as to end with the last of them.
  Expr overlap(const Unit& unit, int tile) const {
    if (blocking_.row_pitch == 0 || known_divisor(patch_.places()) % kTileLines == 0) return 0;
    return max(first_place_ + unit.band * kTileSpan + (tile + 1) * kTileLines - patch_.places(), 0);
  }

  /// The first operand from a place of the block on, at one step of the sum.
  Lines rows_from(const Expr& place, const Expr& step) {
    if (blocking_.row_pitch == 0) {
      const Patch::Shift shift = patch_.shift_of(writer_, floor_div(step, blocking_.line_tiles));
      return {copies_, copy_address(shift.plane, shift.places + place) + floor_mod(step, blocking_.line_tiles) * depth_,
              copy_pitch()};
    }
    const Expr load = substitute(scheme_.rows.stored, with_flat(with_flat(batch_, axes_.rows, 0), group_.inner, 0));
    return {static_cast<int>(load.id()),
            load.position()[0] + (first_place_ + place) * blocking_.row_pitch + step * depth_, blocking_.row_pitch};
  }

  int64_t line_elements(int buffer) const { return kTileLineBytes / byte_size(writer_.describe(buffer).type); }

  Lines weights_at(const Expr& strip, const Expr& step, int tile) const {
    const Expr batch = substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch_);
    const Expr panel = batch * divide_up(columns_, kTileSpan) + first_strip_ + strip;
    return {weights_, ((panel * steps_ + step) * kTileSpan + tile) * line_elements(weights_),
            2 * line_elements(weights_)};
  }

  void move(kernel::Op op, kernel::TileRegister tile, const Lines& lines) {
    writer_.ir().append({.op = op,
                         .memory = writer_.memory_of(lines.buffer),
                         .attribute = tile,
                         .operands = writer_.values({lines.first, lines.pitch})});
  }

  void clear(int tile) { writer_.ir().append({.op = kernel::Op::TileZero, .attribute = kernel::TileRegister{tile}}); }

  void add_product(int i, int j) {
    writer_.ir().append({.op = kernel::Op::TileMultiply,
                         .attribute = kernel::TileProduct{scheme_.unit, 2 * i + j, kLeft + i, kRight + j}});
  }

  /// Whether a unit has a second tile of rows, or of columns.
  Expr is_high(const Unit& unit) const {
    const auto rest = floor_mod(patch_.places() - 1, kTileSpan).as_int();
    return rest >= kTileLines ? boolean(true) : gt(rows_of(unit), kTileLines);
  }
  Expr is_wide(const Unit& unit) const {
    return (columns_ - 1) % kTileSpan >= kTileLines ? boolean(true) : lt(first_column(unit) + kTileLines, columns_);
  }

  void for_each_tile(const Unit& unit, FunctionRef<void(int, int)> body) {
    const auto for_row = [&](int i) {
      body(i, 0);
      writer_.when(is_wide(unit), [&] { body(i, 1); });
    };
    for_row(0);
    writer_.when(is_high(unit), [&] { for_row(1); });
  }

  /// The rows' zero points come off through the sums of the columns, which a row of ones gives.
  void sum_columns(const Unit& unit) {
    move(kernel::Op::TileLoad, {kLeft}, {ones_, 0, 0});
    for (int j = 0; j < 2; ++j) clear(j);
    writer_.loop(steps_, [&](const Expr& step) {
      for (int j = 0; j < 2; ++j) {
        move(kernel::Op::TileLoad, {kRight + j}, weights_at(unit.strip, step, j));
        add_product(0, j);
      }
    });
    for (int j = 0; j < 2; ++j)
      move(kernel::Op::TileStore, {j}, {column_sums_, unit.strip * kTileSpan + j * kTileLines, 0});
  }

  static Expr sum_address(const Expr& row, const Expr& column) { return (kTileLines + row) * kTileSpan + column; }

  void multiply(const Unit& unit, const Unit& earlier, const Expr& earlier_rows) {
    if (scheme_.rows.has_zero()) writer_.when(eq(unit.band, 0), [&] { sum_columns(unit); });
    for (int tile = 0; tile < kLeft; ++tile) clear(tile);
    writer_.loop(steps_, [&](const Expr& step) {
      // Tile registers are not renamed, so each is loaded just before its first use, when its last use is furthest
      // back.
      for_each_tile(unit, [&](int i, int j) {
        if (j == 0) {
          move(kernel::Op::TileLoad, {kLeft + i, !blocking_.keeps_rows},
               rows_from(unit.band * kTileSpan + i * kTileLines - overlap(unit, i), step));
        }
        if (i == 0) move(kernel::Op::TileLoad, {kRight + j, !blocking_.keeps_weights}, weights_at(unit.strip, step, j));
        add_product(i, j);
      });
      prefetch_operands(unit, step);
      const int64_t share = divide_up(kTileSpan, steps_);
      finish_rows(earlier, step * share, min(earlier_rows - step * share, share));
    });
    for_each_tile(unit, [&](int i, int j) {
      move(kernel::Op::TileStore, {2 * i + j},
           {sums_, sum_address(i * kTileLines - overlap(unit, i), j * kTileLines), kTileSpan});
    });
  }

  /// Asks for line `run` of each of the streams that a strip of weights is read in.
  void prefetch_weights(const Expr& strip, const Expr& run) {
    for (int stream = 0; stream < kStreams; ++stream)
      writer_.prefetch(weights_,
                       weights_at(strip, 0, 0).first + (stream * kRuns * steps_ + run) * line_elements(weights_));
  }

  /// The same for a band of rows that are read in place, at one step of the sum.
  void prefetch_rows(const Expr& band, const Expr& run, const Expr& step) {
    const Lines rows = rows_from(band * kTileSpan + run, step);
    for (int stream = 0; stream < kStreams; ++stream)
      writer_.prefetch(rows.buffer, rows.first + rows.pitch * stream * kRuns);
  }

  /// Tile registers would wait for each step's lines in turn.
  void prefetch_first_unit() {
    writer_.loop(steps_, [&](const Expr& step) {
      writer_.loop(kRuns, [&](const Expr& run) {
        prefetch_weights(0, step * kRuns + run);
        if (blocking_.row_pitch > 0) prefetch_rows(0, run, step);
      });
    });
  }

  /// The units of the inner loop take turns to fetch the next part of the operand that passes once. The other operand
  /// is fetched a unit ahead, while it is met for the first time.
  void prefetch_operands(const Unit& unit, const Expr& step) {
    const auto fetch = [&](bool passes_once, const Expr& other, const Expr& others, const Expr& has_next,
                           FunctionRef<void(const Expr& first, const Expr& count, const Expr& i)> lines) {
      const Expr share = passes_once ? ceil_div(kRuns, others) : Expr(kRuns);
      const Expr count = select(has_next, min(kRuns - other * share, share), 0);
      writer_.loop(count, [&](const Expr& i) { lines(other * share, count, i); });
    };
    fetch(blocking_.strips_first, unit.band, blocking_.bands, lt(unit.strip + 1, strips_),
          [&](const Expr& first, const Expr& count, const Expr& i) {
            prefetch_weights(unit.strip + 1, first * steps_ + step * count + i);
          });
    if (blocking_.row_pitch == 0) return;
    fetch(!blocking_.strips_first, unit.strip, blocking_.strips, lt(unit.band + 1, bands_),
          [&](const Expr& first, const Expr&, const Expr& i) { prefetch_rows(unit.band + 1, first + i, step); });
  }

  /// Asks for the lines that the epilogue will touch at this row of the next unit.
  void prefetch_results(const Unit& unit, const ExprMap& at_row) {
    const ExprMap at = with_flat(at_row, axes_.columns, first_column(unit));
    const Expr has_band = lt(unit.band + 1, bands_);
    const Expr has_strip = lt(unit.strip + 1, strips_);
    for (const ResultStream& stream : find_result_streams(writer_, group_.epilogue, axes_)) {
      const int64_t band = kTileSpan * typical_stride(stream.address, axes_.rows.back());
      const Expr ahead = blocking_.strips_first
                             ? select(has_band, band, select(has_strip, kTileSpan - unit.band * band, 0))
                             : select(has_strip, kTileSpan, select(has_band, band - unit.strip * kTileSpan, 0));
      for (int64_t first = 0; first < std::min<int64_t>(columns_, kTileSpan); first += stream.line)
        writer_.prefetch(stream.buffer, substitute(stream.address, at) + ahead + first, stream.is_stored);
    }
  }

  void finish_rows(const Unit& unit, const Expr& first, const Expr& count) {
    const auto finish = [&](int width) {
      writer_.loop(count, [&](const Expr& i) {
        const Expr row = writer_.compute_index(first + i, kTileSpan);
        const Patch::Row place =
            patch_.row_at(writer_, writer_.compute_index(first_place_ + unit.band * kTileSpan + row, patch_.places()));
        ExprMap at_row = batch_;
        at_row.insert(place.at.begin(), place.at.end());
        writer_.when(place.exists, [&] {
          prefetch_results(unit, at_row);
          vector_loop(writer_, width, width == kTileSpan ? kTileSpan : kTileLines,
                      [&](const VectorTrip& trip) { finish_columns(unit, row, at_row, trip.position); });
        });
      });
    };
    const int rest = static_cast<int>(columns_ % kTileSpan);
    const Expr is_whole = rest == 0 ? boolean(true) : le(first_column(unit) + kTileSpan, columns_);
    writer_.when(is_whole, [&] { finish(kTileSpan); });
    writer_.when(!is_whole, [&] { finish(rest); });
  }

  void finish_columns(const Unit& unit, const Expr& row, const ExprMap& at_row, const Expr& column) {
    Expr sum = writer_.load(sums_, sum_address(row, column));
    if (scheme_.rows.has_zero()) {
      sum = sum - cast(DType::I32, substitute(scheme_.rows.zero, at_row)) *
                      writer_.load(column_sums_, unit.strip * kTileSpan + column);
    }
    ExprMap at = with_flat(at_row, axes_.columns, first_column(unit) + column);
    at[group_.accumulator] = sum;
    writer_.store(instantiate(group_.epilogue, at));
  }

  const Contraction& group_;
  const DotScheme& scheme_;
  const TileBlocking& blocking_;
  const Patch& patch_;
  ContractAxes axes_;
  int64_t columns_;
  /// The elements in a line of a tile, and the tiles in a whole sum.
  int64_t depth_;
  int64_t steps_;
  int weights_;
  Writer writer_;
  /// One unit's, after room for a tile that has moved back.
  int sums_;
  int copies_ = -1;
  int ones_ = -1;
  int column_sums_ = -1;

  ExprMap batch_;
  Expr first_place_;
  Expr place_count_;
  Expr first_strip_;
  Expr bands_;
  Expr strips_;
};

}  // namespace

bool takes_tiles(const tensor::Node& node, const Target& target) {
  const tensor::Contract& op = *node.as<tensor::Contract>();
  const DType type = is_byte(op.lhs.type()) ? DType::I8 : op.lhs.type();
  const auto count_apart_from = [](Exprs axes, const Expr& e) {
    std::erase_if(axes, [&](const Expr& axis) { return axis.is_constant() || depends_on(e, axis); });
    return product(extents_of(axes));
  };
  const Expr channels = count_apart_from(op.inner, op.lhs.predicate());
  const Expr columns = count_apart_from(op.axes, op.lhs);
  return find_matrix_instruction(target, MatrixUnit::Tile, type, type) && channels.as_int() >= kTileLines &&
         columns.as_int() >= kTileLines;
}

void multiply_in_tiles(Contraction group, const DotScheme& scheme, const Target& target, Plan& plan) {
  spread_constants(group, plan);
  plan.allow_overwrites(group);
  const TileBlocking blocking = choose_tile_blocking(group, scheme, target);
  group.inner = joined(blocking.patch.tap_axes(), blocking.patch.line_axes());
  TileGemm(group, scheme, blocking, target, plan).write();
}

}  // namespace isorun::compiler::schedule
