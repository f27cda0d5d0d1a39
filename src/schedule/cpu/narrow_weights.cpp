// Products of floats and constant weights of at most 8 bits, with a scale for each column or for each block of one.
//
// The weights stay narrow. A few rows stream them from memory and convert them in registers; more rows go to the
// general generator, whose tasks expand a panel at a time. Both read the same layout.
#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "expr/affine.h"
#include "passes/quantized.h"
#include "schedule/cpu/contract.h"
#include "schedule/cpu/tiling.h"
#include "schedule/generators.h"
#include "schedule/stages.h"
#include "schedule/vector_loop.h"

namespace isorun::schedule {
namespace {

/// Vectors across a panel: as many sums as keep the multipliers busy.
constexpr int kVectors = 8;
/// Up to here, converting the weights again for each row costs less than expanding them.
constexpr int kMostStreamedRows = 4;
constexpr int64_t kLeastWeights = 1 << 12;

/// Weights over two axes, whose scale and zero point change only from one block of steps to the next.
struct BlockedWeights {
  passes::Quantized parts;
  Expr column;
  Expr step;
  /// Even, so that no byte straddles two.
  int64_t block = 0;
};

std::optional<BlockedWeights> find_blocks(const Stage& sum, const Exprs& columns) {
  const Exprs flat =
      make_axes(Exprs{product(extents_of(columns)), product(extents_of(sum.inner))}, passes::kFirstFreeId);
  const auto parts = passes::match_quantized(
      substitute(sum.values[1], with_flat(with_flat({}, columns, flat[0]), sum.inner, flat[1])));
  if (!parts) return std::nullopt;

  const Exprs parameters{parts->zero_as(DType::F32), parts->scale.defined() ? parts->scale : Expr(1)};
  const Expr& step = flat[1];
  const int64_t whole = 2 * divide_up(estimate(step.extent()), 2);
  int64_t block = 0;
  for (const Expr& quotient : collect(parameters, ExprKind::FloorDiv)) {
    if (depends_on(quotient, step)) block = std::gcd(block, quotient.operand(1).as_int().value_or(1));
  }
  block = block == 0 ? whole : std::min(block, whole);
  if (block % 2 != 0) return std::nullopt;
  const Exprs split = make_axes(Exprs{divide_up(whole, block), block}, step.id() + 1);
  for (const Expr& parameter : parameters) {
    if (depends_on(substitute(parameter, {{step, split[0] * block + split[1]}}), split[1])) return std::nullopt;
  }
  return BlockedWeights{*parts, flat[0], step, block};
}

/// The weights as (code - zero) * scale, laid out by panel, step or block, and column. Codes are I8, or unsigned and
/// two to a byte, the earlier step in the low half.
class Panels {
 public:
  Panels(const BlockedWeights& weights, int lanes, Plan& plan)
      : plan_(plan),
        weights_(weights),
        width_(kVectors * lanes),
        per_byte_(weights.parts.range.high - weights.parts.range.low < 16 ? 2 : 1),
        blocks_(divide_up(depth(), weights.block)) {
    const passes::Quantized& parts = weights.parts;
    const int64_t shift = per_byte_ == 2 ? -parts.range.low : parts.range.high > INT8_MAX ? -128 : 0;
    const DType type = per_byte_ == 2 ? DType::U8 : DType::I8;
    const Expr code = cast(type, parts.steps) + int_constant(type, shift);
    codes_ = pack(lines(), [&](const Expr& column, const Expr& line) {
      if (per_byte_ == 1) return element_at(code, column, line);
      return element_at(code, column, 2 * line) | element_at(code, column, 2 * line + 1) << 4;
    });
    zero_ = pack_parameter(parts.has_plain_zero() ? cast(type, parts.zero_as(DType::I32) + shift)
                                                  : parts.zero_as(DType::F32) + shift);
    const Expr scale = parts.scale.defined() ? parts.scale : constant(DType::F32, 1);
    // Scales are stored in the type that they were converted from, but no buffer holds Index.
    const bool is_converted = scale.is(ScalarOp::Cast) && operand_type(scale) != DType::Index;
    scale_ = pack_parameter(is_converted ? scale.operand(0) : scale);
  }

  int width() const { return width_; }
  int per_byte() const { return per_byte_; }
  int64_t depth() const { return estimate(weights_.step.extent()); }
  int64_t blocks() const { return blocks_; }
  int64_t lines_per_block() const { return weights_.block / per_byte_; }
  int codes() const { return codes_; }

  Expr line_address(const Expr& column, const Expr& line) const { return address(column, line, lines()); }
  /// The byte that holds a column's codes, as I32.
  Expr byte(const Expr& column, const Expr& line) const {
    return cast(DType::I32, plan_.load(codes_, line_address(column, line)));
  }
  Expr zero(const Expr& column, const Expr& block) const { return read(zero_, column, block); }
  Expr scale(const Expr& column, const Expr& block) const { return read(scale_, column, block); }

  Expr weight(const Expr& column, const Expr& step) const {
    Expr code = byte(column, floor_div(step, per_byte_));
    if (per_byte_ == 2) code = (code >> cast(DType::I32, floor_mod(step, 2) * 4)) & 15;
    const Expr block = floor_div(step, weights_.block);
    return (cast(DType::F32, code) - zero(column, block)) * scale(column, block);
  }

 private:
  /// A constant, or else a buffer.
  struct Parameter {
    Expr value;
    int buffer = -1;
  };

  int64_t lines() const { return blocks_ * lines_per_block(); }

  Expr address(const Expr& column, const Expr& line, int64_t lines) const {
    return (floor_div(column, width_) * lines + line) * width_ + floor_mod(column, width_);
  }

  Expr element_at(const Expr& element, const Expr& column, const Expr& step) const {
    return guard(substitute(element, {{weights_.column, column}, {weights_.step, step}}),
                 lt(column, weights_.column.extent()) & lt(step, depth()));
  }

  int pack(int64_t lines, FunctionRef<Expr(const Expr&, const Expr&)> element) {
    const Exprs axes =
        make_axes(Exprs{ceil_div(weights_.column.extent(), width_), lines, width_}, weights_.step.id() + 1);
    return plan_.add_packing(axes, element(axes[0] * width_ + axes[2], axes[1]));
  }

  Parameter pack_parameter(const Expr& value) {
    if (value.is_constant()) return {value};
    return {.buffer = pack(blocks_, [&](const Expr& column, const Expr& block) {
              return element_at(value, column, block * weights_.block);
            })};
  }

  Expr read(const Parameter& parameter, const Expr& column, const Expr& block) const {
    return cast(DType::F32,
                parameter.buffer < 0 ? parameter.value : plan_.load(parameter.buffer, address(column, block, blocks_)));
  }

  Plan& plan_;
  const BlockedWeights& weights_;
  int width_;
  int per_byte_;
  int64_t blocks_;
  int codes_ = -1;
  Parameter zero_;
  Parameter scale_;
};

/// Where a row's numbers for a block lie: what to multiply each line's codes by, and then the sum of the inputs.
Expr block_address(const Panels& panels, const Expr& row, const Expr& block) {
  return (row * panels.blocks() + block) * (panels.lines_per_block() * panels.per_byte() + 1);
}

/// Adds a launch that writes those numbers, and gives their buffer.
int prepare_inputs(const Group& group, const Panels& panels, const Target& target, Plan& plan) {
  const Stage& sum = group.stages[0];
  const Exprs rows = classify_axes(group).rows;
  const int inputs = plan.add_temporary(DType::F32, block_address(panels, kMostStreamedRows, 0));
  const int64_t lines = panels.lines_per_block();
  Writer writer(plan, target, "stream_inputs", product(extents_of(rows)));
  const ExprMap at_row = with({}, rows, writer.compute_position(writer.group_id(), extents_of(rows)));
  const auto input_at = [&](const Expr& step) {
    const Expr element = substitute(sum.values[0], with_flat(at_row, sum.inner, step));
    return writer.compute({cast(DType::F32, guard(element, lt(step, panels.depth())))})[0];
  };
  writer.loop(panels.blocks(), [&](const Expr& block) {
    const Expr start = block_address(panels, writer.group_id(), block);
    const Exprs total = writer.fold(lines, {constant(DType::F32, 0)}, 1, [&](const Expr& i, const Exprs& carried) {
      const Expr step = (block * lines + i) * panels.per_byte();
      const Expr first = input_at(step);
      if (panels.per_byte() == 1) {
        writer.store(inputs, start + i, first);
        return Exprs{carried[0] + first};
      }
      // A byte is low + 16 * high, so the whole of it can stand for its high half if the low half makes up for that.
      const Expr second = input_at(step + 1);
      const Expr for_byte = second * constant(DType::F32, 1.0 / 16);
      writer.store(inputs, start + 2 * i, for_byte);
      writer.store(inputs, start + 2 * i + 1, first - for_byte);
      return Exprs{carried[0] + (first + second)};
    });
    writer.store(inputs, start + lines * panels.per_byte(), total[0]);
  });
  writer.finish();
  return inputs;
}

/// Each task takes a few panels from end to end, for one row after another.
class Streamer {
 public:
  Streamer(const Group& group, const Panels& panels, int inputs, const Target& target, Plan& plan)
      : group_(group),
        panels_(panels),
        inputs_(inputs),
        axes_(classify_axes(group)),
        columns_(estimate(product(extents_of(axes_.columns)))),
        lanes_(panels.width() / kVectors),
        per_task_(even_part(panel_count(), divide_up(kTaskWeights, panels.depth() * panels.width()))),
        writer_(plan, target, format("stream_{}bit", 8 / panels.per_byte()), divide_up(panel_count(), per_task_)),
        sums_(writer_.add_memory(kernel::Space::Shared, DType::F32, panels.width())) {}

  void write() {
    const Expr first = writer_.group_id() * per_task_;
    const Exprs shape = extents_of(axes_.rows);
    writer_.loop(part_of(panel_count(), first, per_task_), [&](const Expr& i) {
      const Expr first_column = (first + i) * panels_.width();
      writer_.loop(product(shape), [&](const Expr& row) {
        const ExprMap at_row = with({}, axes_.rows, writer_.compute_position(row, shape));
        for (int v = 0; v < kVectors; ++v) writer_.store(sums_, place_of(v), constant(DType::F32, 0));
        writer_.loop(panels_.blocks(), [&](const Expr& block) { add_block(row, first_column, block); });
        finish(at_row, first_column);
      });
    });
    writer_.finish();
  }

 private:
  static constexpr int64_t kTaskWeights = 1 << 17;

  int64_t panel_count() const { return divide_up(columns_, panels_.width()); }
  Expr place_of(int vector) const { return vector * lanes_ + lane_axis(lanes_); }

  /// `place` is that of the line's numbers in `inputs_`.
  Exprs add_line(const Expr& place, const Expr& first_column, const Expr& line, Exprs sums) {
    constexpr int kBytesAhead = 2048;
    writer_.prefetch(panels_.codes(), panels_.line_address(first_column, line) + kBytesAhead);
    Exprs factors;
    for (int i = 0; i < panels_.per_byte(); ++i) {
      factors.push_back(writer_.wrap(writer_.ir().splat(writer_.value(writer_.load(inputs_, place + i)), lanes_)));
    }
    for (int v = 0; v < kVectors; ++v) {
      const Expr byte = panels_.byte(first_column + place_of(v), line);
      if (factors.size() == 2) sums[v] = mul_add(cast(DType::F32, byte & 15), factors[1], sums[v]);
      sums[v] = mul_add(cast(DType::F32, byte), factors[0], sums[v]);
    }
    return sums;
  }

  void add_block(const Expr& row, const Expr& first_column, const Expr& block) {
    const int64_t lines = panels_.lines_per_block();
    const Expr start = block_address(panels_, row, block);
    const Exprs sums =
        writer_.fold(lines, Exprs(kVectors, constant(DType::F32, 0)), lanes_, [&](const Expr& i, const Exprs& carried) {
          return add_line(start + i * panels_.per_byte(), first_column, block * lines + i, carried);
        });
    const Expr total = writer_.compute({writer_.load(inputs_, start + lines * panels_.per_byte())})[0];
    for (int v = 0; v < kVectors; ++v) {
      const Expr column = first_column + place_of(v);
      const Expr zero = panels_.zero(column, block);
      const Expr centered = zero == constant(DType::F32, 0) ? sums[v] : mul_add(-zero, total, sums[v]);
      writer_.store(sums_, place_of(v),
                    mul_add(centered, panels_.scale(column, block), writer_.load(sums_, place_of(v))));
    }
  }

  void finish(const ExprMap& row, const Expr& first_column) {
    vector_loop(writer_, part_of(columns_, first_column, panels_.width()), lanes_, [&](const VectorTrip& trip) {
      ExprMap at = with_flat(row, axes_.columns, first_column + trip.position);
      at[group_.stages[0].results[0]] = writer_.load(sums_, trip.position);
      writer_.store(instantiate(group_.stages[1], at, trip.valid).stores);
    });
  }

  const Group& group_;
  const Panels& panels_;
  int inputs_;
  ContractAxes axes_;
  int64_t columns_;
  int lanes_;
  int64_t per_task_;
  Writer writer_;
  int sums_;
};

}  // namespace

bool narrow_weights_cpu(const Group& source, const Target& target, Plan& plan) {
  const Stage& sum = source.stages[0];
  const ContractAxes axes = classify_axes(source);
  const int64_t depth = product(extents_of(sum.inner)).as_int().value_or(0);
  const int64_t columns = product(extents_of(axes.columns)).as_int().value_or(0);
  if (sum.results[0].type() != DType::F32 || !plan.is_packable(sum.values[1]) || !axes.batch.empty() || depth < 2 ||
      columns < 2 * natural_lanes(target) || depth * columns < kLeastWeights) {
    return false;
  }
  const auto weights = find_blocks(sum, axes.columns);
  if (!weights) return false;

  Group group = source;
  spread_constants(group, plan);
  const Panels panels(*weights, natural_lanes(target), plan);
  const Expr has_few_rows = le(product(extents_of(axes.rows)), kMostStreamedRows);
  if (!has_few_rows.is_false()) {
    const int inputs = prepare_inputs(group, panels, target, plan);
    plan.launches.back().run_only_if(has_few_rows);
    Streamer(group, panels, inputs, target, plan).write();
    plan.launches.back().run_only_if(has_few_rows);
  }
  if (has_few_rows.is_true()) return true;
  group.stages[0].values[1] =
      panels.weight(linearize(axes.columns, extents_of(axes.columns)), linearize(sum.inner, extents_of(sum.inner)));
  contract_expanding(group, target, plan);
  plan.launches.back().run_only_if(!has_few_rows);
  return true;
}

}  // namespace isorun::schedule
