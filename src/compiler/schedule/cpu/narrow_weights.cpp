// Weight-only quantized GEMV and GEMM: floats times weights of at most 8 bits, with a scale for each column or block.
//
// The weights stay narrow. A few rows stream them from memory and convert them in registers; more rows go to the
// general generator, whose tasks expand a panel at a time. Both read the same layout.
#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Vectors across a panel: as many accumulators as keep the multipliers busy.
constexpr int kPanelVectors = 8;
/// Up to here, converting the weights again for each row costs less than expanding them.
constexpr int kMostStreamedRows = 4;
constexpr int64_t kLeastWeights = 1 << 12;

/// Weights over two axes, whose scale and zero point change only from one block of steps to the next.
struct BlockedWeights {
  Quantized parts;
  Expr column;
  Expr step;
  /// Even, so that no byte straddles two.
  int64_t block = 0;
};

std::optional<BlockedWeights> find_blocks(const Contraction& group, const Exprs& columns, FreshNames& names) {
  const Exprs flat = names.axes(Exprs{product(extents_of(columns)), product(extents_of(group.inner))});
  const auto parts =
      match_quantized(substitute(group.rhs, with_flat(with_flat({}, columns, flat[0]), group.inner, flat[1])));
  if (!parts) return std::nullopt;

  const Exprs parameters{parts->zero_point_as(DType::F32), parts->scale.defined() ? parts->scale : Expr(1)};
  const Expr& step = flat[1];
  const int64_t whole = 2 * divide_up(estimate(step.extent()), 2);
  int64_t block = 0;
  for (const Expr& quotient : collect(parameters, ExprKind::FloorDiv)) {
    if (depends_on(quotient, step)) block = std::gcd(block, quotient.operand(1).as_int().value_or(1));
  }
  block = block == 0 ? whole : std::min(block, whole);
  if (block % 2 != 0) return std::nullopt;
  const Exprs split = names.axes(Exprs{divide_up(whole, block), block});
  for (const Expr& parameter : parameters) {
    if (depends_on(substitute(parameter, {{step, split[0] * block + split[1]}}), split[1])) return std::nullopt;
  }
  return BlockedWeights{*parts, flat[0], step, block};
}

/// The weights as (code - zero) * scale, laid out by panel, step or block, and column. Codes are signed, and one or
/// two to a byte, the earlier step in the low half.
class Panels {
 public:
  Panels(const BlockedWeights& weights, int lanes, Plan& plan)
      : plan_(plan),
        weights_(weights),
        width_(kPanelVectors * lanes),
        per_byte_(weights.parts.range.high - weights.parts.range.low < 16 ? 2 : 1),
        blocks_(divide_up(k(), weights.block)) {
    const Quantized& parts = weights.parts;
    // The usual zero point, which is in the middle of the range, then becomes 0.
    const int64_t shift = per_byte_ == 2 ? -parts.range.low - 8 : parts.range.high > INT8_MAX ? -128 : 0;
    const DType type = DType::I8;
    const Expr code = cast(type, parts.value) + int_constant(type, shift);
    codes_ = pack(lines(), [&](const Expr& column, const Expr& line) {
      if (per_byte_ == 1) return element_at(code, column, line);
      return (element_at(code, column, 2 * line) & 15) | element_at(code, column, 2 * line + 1) << 4;
    });
    zero_ = pack_parameter(parts.has_plain_zero_point() ? cast(type, parts.zero_point_as(DType::I32) + shift)
                                                        : parts.zero_point_as(DType::F32) + shift);
    const Expr scale = parts.scale.defined() ? parts.scale : constant(DType::F32, 1);
    // Scales are stored in the type that they were converted from, but no buffer holds Index.
    const bool is_converted = scale.is(ScalarOp::Cast) && operand_type(scale) != DType::Index;
    scale_ = pack_parameter(is_converted ? scale.operand(0) : scale);
  }

  int width() const { return width_; }
  int per_byte() const { return per_byte_; }
  int64_t k() const { return estimate(weights_.step.extent()); }
  int64_t blocks() const { return blocks_; }
  int64_t padded_k() const { return blocks_ * weights_.block; }
  int64_t lines_per_block() const { return weights_.block / per_byte_; }
  int codes() const { return codes_; }

  Expr line_address(const Expr& column, const Expr& line) const { return address(column, line, lines()); }
  /// A column's code at step `place` of a line, less `zero`. Subtracting first keeps an input out of the accumulators
  /// whose weight is 0, and gives an infinite one the sign of its weight.
  Expr centered(const Expr& column, const Expr& line, const Expr& place, const Expr& zero) const {
    Expr code = cast(DType::I32, plan_.load(codes_, line_address(column, line)));
    // byte = 16 * high + (low & 15), with both halves signed. So high = byte >> 4, and low = byte << 28 >> 28.
    if (per_byte_ == 2) code = place.as_int() == 1 ? code >> 4 : (code << cast(DType::I32, 28 - 4 * place)) >> 28;
    return zero == constant(DType::F32, 0) ? cast(DType::F32, code) : cast(DType::F32, code) - zero;
  }
  Expr zero(const Expr& column, const Expr& block) const { return read(zero_, column, block); }
  Expr scale(const Expr& column, const Expr& block) const { return read(scale_, column, block); }

  Expr weight(const Expr& column, const Expr& step) const {
    const Expr block = floor_div(step, weights_.block);
    return centered(column, floor_div(step, per_byte_), floor_mod(step, per_byte_), zero(column, block)) *
           scale(column, block);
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
    return predicated(substitute(element, {{weights_.column, column}, {weights_.step, step}}),
                      lt(column, weights_.column.extent()) & lt(step, k()));
  }

  int pack(int64_t lines, FunctionRef<Expr(const Expr&, const Expr&)> element) {
    const Exprs axes = plan_.names.axes(Exprs{ceil_div(weights_.column.extent(), width_), lines, width_});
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

/// Adds a launch that writes each row's inputs as F32, in whole blocks, and gives their buffer.
int prepare_inputs(const Contraction& group, const Panels& panels, const Target& target, Plan& plan) {
  const Exprs rows = classify_axes(group).rows;
  const int inputs = plan.add_temporary(DType::F32, kMostStreamedRows * panels.padded_k());
  Writer writer(plan, target, "stream_inputs", product(extents_of(rows)));
  const ExprMap at_row = with({}, rows, writer.compute_position(writer.group_id(), extents_of(rows)));
  vector_loop(writer, panels.padded_k(), natural_lanes(target), [&](const VectorTrip& trip) {
    const Expr element = substitute(group.lhs, with_flat(at_row, group.inner, trip.position));
    writer.store(inputs, writer.group_id() * panels.padded_k() + trip.position,
                 cast(DType::F32, predicated(element, lt(trip.position, panels.k()))));
  });
  writer.finish();
  return inputs;
}

/// Each task takes a few panels from end to end, for one row after another.
class Streamer {
 public:
  Streamer(const Contraction& group, const Panels& panels, int inputs, const Target& target, Plan& plan)
      : group_(group),
        panels_(panels),
        inputs_(inputs),
        axes_(classify_axes(group)),
        columns_(estimate(product(extents_of(axes_.columns)))),
        lanes_(panels.width() / kPanelVectors),
        per_task_(even_part(panel_count(), divide_up(kTaskWeights, panels.k() * panels.width()))),
        writer_(plan, target, format("stream_{}bit", 8 / panels.per_byte()), divide_up(panel_count(), per_task_)),
        accumulators_(writer_.add_memory(kernel::Space::Shared, DType::F32, panels.width())) {}

  void write() {
    const Expr first = writer_.group_id() * per_task_;
    const Exprs shape = extents_of(axes_.rows);
    writer_.loop(part_of(panel_count(), first, per_task_), [&](const Expr& i) {
      const Expr first_column = (first + i) * panels_.width();
      writer_.loop(product(shape), [&](const Expr& row) {
        const ExprMap at_row = with({}, axes_.rows, writer_.compute_position(row, shape));
        for (int v = 0; v < kPanelVectors; ++v) writer_.store(accumulators_, place_of(v), constant(DType::F32, 0));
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

  Exprs add_line(const Expr& row, const Expr& first_column, const Expr& line, const Exprs& zeros, Exprs accumulators) {
    constexpr int kBytesAhead = 2048;
    writer_.prefetch(panels_.codes(), panels_.line_address(first_column, line) + kBytesAhead);
    Exprs factors;
    for (int i = 0; i < panels_.per_byte(); ++i) {
      const Expr input = writer_.load(inputs_, row * panels_.padded_k() + line * panels_.per_byte() + i);
      factors.push_back(writer_.wrap(writer_.ir().splat(writer_.value(input), lanes_)));
    }
    for (int v = 0; v < kPanelVectors; ++v) {
      for (int i = 0; i < panels_.per_byte(); ++i) {
        accumulators[v] =
            mul_add(panels_.centered(first_column + place_of(v), line, i, zeros[v]), factors[i], accumulators[v]);
      }
    }
    return accumulators;
  }

  void add_block(const Expr& row, const Expr& first_column, const Expr& block) {
    const int64_t lines = panels_.lines_per_block();
    Exprs zeros;
    for (int v = 0; v < kPanelVectors; ++v) {
      const Expr zero = panels_.zero(first_column + place_of(v), block);
      zeros.push_back(zero.is_constant() ? zero : writer_.compute({zero})[0]);
    }
    const Exprs accumulators = writer_.fold(lines, Exprs(kPanelVectors, constant(DType::F32, 0)), lanes_,
                                            [&](const Expr& i, const Exprs& carried) {
                                              return add_line(row, first_column, block * lines + i, zeros, carried);
                                            });
    for (int v = 0; v < kPanelVectors; ++v) {
      const Expr scale = panels_.scale(first_column + place_of(v), block);
      writer_.store(accumulators_, place_of(v),
                    mul_add(accumulators[v], scale, writer_.load(accumulators_, place_of(v))));
    }
  }

  void finish(const ExprMap& row, const Expr& first_column) {
    vector_loop(writer_, part_of(columns_, first_column, panels_.width()), lanes_, [&](const VectorTrip& trip) {
      ExprMap at = with_flat(row, axes_.columns, first_column + trip.position);
      at[group_.accumulator] = writer_.load(accumulators_, trip.position);
      writer_.store(instantiate(group_.epilogue, at, trip.valid));
    });
  }

  const Contraction& group_;
  const Panels& panels_;
  int inputs_;
  ContractAxes axes_;
  int64_t columns_;
  int lanes_;
  int64_t per_task_;
  Writer writer_;
  int accumulators_;
};

void generate_narrow(Contraction group, const Target& target, Plan& plan) {
  const ContractAxes axes = classify_axes(group);
  const BlockedWeights weights = find_blocks(group, axes.columns, plan.names).value();
  spread_constants(group, plan);
  const Panels panels(weights, natural_lanes(target), plan);
  const Expr has_few_rows = le(product(extents_of(axes.rows)), kMostStreamedRows);
  if (!has_few_rows.is_false()) {
    const int inputs = prepare_inputs(group, panels, target, plan);
    plan.launches.back().run_only_if(has_few_rows);
    Streamer(group, panels, inputs, target, plan).write();
    plan.launches.back().run_only_if(has_few_rows);
  }
  if (has_few_rows.is_true()) return;
  group.rhs =
      panels.weight(linearize(axes.columns, extents_of(axes.columns)), linearize(group.inner, extents_of(group.inner)));
  contract_expanding(group, target, plan);
  plan.launches.back().run_only_if(!has_few_rows);
}

}  // namespace

Candidates narrow_weights_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  const ContractAxes axes = classify_axes(group);
  const int64_t k = product(extents_of(group.inner)).as_int().value_or(0);
  const int64_t columns = product(extents_of(axes.columns)).as_int().value_or(0);
  FreshNames names(FreshNames::Scope::Trial);
  if (group.accumulator.type() != DType::F32 || !is_packable(group.buffers, group.rhs) || !axes.batch.empty() ||
      k < 2 || columns < 2 * natural_lanes(target) || k * columns < kLeastWeights ||
      !find_blocks(group, axes.columns, names)) {
    return {};
  }
  return {{"weight_only_quantized", [=, &target](Plan& plan) { generate_narrow(group, target, plan); }}};
}

}  // namespace isorun::compiler::schedule
