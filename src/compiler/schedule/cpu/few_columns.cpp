// Products whose N would leave most of a vector empty, as in a convolution that makes an RGB image.
//
// In a dot-product GEMM the lanes run along the sum instead. A tile has a vector for each of its rows and columns,
// whose lanes are added last. Where the input and the result both lie along a row axis, the lanes run along that.
// A few rows by an operand that lies along the sum are dot products too, since packing it would cost more.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int64_t kMostColumns = 4;

CpuTiling tiling_for(const ProductShape& shape, const Target& target) {
  constexpr int kMostRows = 6;
  constexpr int64_t kMostTiles = 64;
  const int columns = static_cast<int>(estimate(shape.columns));
  const int lanes = natural_lanes(target);
  // Beside the accumulators, registers hold a vector of weights for each column, and two of inputs.
  CpuTiling tiling{.tile = {std::min((target.vector_registers - columns - 2) / columns, kMostRows), 1, lanes}};
  const double cycles = RegisterTile{tiling.tile.rows, columns, lanes}.step_cycles() *
                        static_cast<double>(estimate(product(shape.summed))) / lanes;
  const int64_t tiles = divide_up(typical_size(shape.rows), tiling.tile.rows);
  tiling.row_tiles = choose_cut(1, {tiles, 1}, {kMostTiles, 1}, target, [&](const Area&) { return cycles; }).block.rows;
  return tiling;
}

/// The accumulators of a tile, row by row, each still spread over the lanes. `weights` is over the columns and the
/// summed axes.
Exprs sum_tile(Writer& writer, const Contraction& group, const std::vector<ExprMap>& rows, int weights,
               int64_t columns) {
  const int lanes = natural_lanes(writer.target());
  const Exprs shape = extents_of(group.inner);
  const Exprs outer(group.inner.begin(), group.inner.end() - 1);
  const auto add_step = [&](const ExprMap& at, const Exprs& accumulators) {
    Exprs inputs;
    for (const ExprMap& row : rows) inputs.push_back(cast(DType::F32, substitute(substitute(group.lhs, row), at)));
    Exprs vectors;
    for (int64_t column = 0; column < columns; ++column) {
      vectors.push_back(writer.load(weights, column * product(shape) + substitute(linearize(group.inner, shape), at)));
    }
    return RegisterTile::add_step(writer, inputs, vectors, accumulators);
  };
  const Exprs zeros(rows.size() * columns, constant(DType::F32, 0));
  return writer.fold(product(extents_of(outer)), zeros, lanes, [&](const Expr& line, const Exprs& carried) {
    const ExprMap at = with({}, outer, writer.compute_position(line, extents_of(outer)));
    return writer.fold(floor_div(shape.back(), lanes), carried, lanes, [&](const Expr& i, const Exprs& accumulators) {
      return add_step(with(at, {group.inner.back()}, {i * lanes + lane_axis(lanes)}), accumulators);
    });
  });
}

bool suits(const Contraction& group, const ContractAxes& axes, const Target& target) {
  // The sum must repay adding up the lanes.
  constexpr int64_t kLeastVectors = 16;
  const Expr& input = group.lhs;
  const int lanes = natural_lanes(target);
  const int64_t columns = product(extents_of(axes.columns)).as_int().value_or(0);
  if (columns < 2 || columns > std::min<int64_t>(kMostColumns, lanes / 2) || !axes.batch.empty() ||
      group.accumulator.type() != DType::F32 || !is_packable(group.buffers, group.rhs) ||
      input.kind() != ExprKind::Load || product(extents_of(group.inner)).as_int().value_or(0) < kLeastVectors * lanes) {
    return false;
  }
  const auto along = split_affine(input.position()[0], group.inner.back());
  return along && along->stride.as_int() == 1 && known_divisor(group.inner.back().extent()) % lanes == 0;
}

void generate_few_columns(const Contraction& group, const Target& target, Plan& plan) {
  const ContractAxes axes = classify_axes(group);
  const ProductShape shape{.batch = 1,
                           .rows = product(extents_of(axes.rows)),
                           .columns = product(extents_of(axes.columns)),
                           .summed = extents_of(group.inner)};
  const int64_t columns = estimate(shape.columns);
  const CpuTiling tiling = tiling_for(shape, target);
  Exprs order = axes.columns;
  order.insert(order.end(), group.inner.begin(), group.inner.end());
  const int weights = plan.add_packing(order, cast(DType::F32, group.rhs));

  Writer writer(plan, target, format("along_sum_{}x{}", tiling.tile.rows, columns),
                product(CpuBlock::task_shape(group, shape, tiling)));
  CpuBlock block(writer, group, shape, tiling);
  const int totals =
      writer.add_memory(kernel::Space::Shared, DType::F32, *block.sum_address(tiling.block_rows(), 0).as_int());
  const Exprs addition = combiner_of(ScalarOp::Add, DType::F32);
  writer.loop(ceil_div(block.row_count(), tiling.tile.rows), [&](const Expr& tile) {
    const Exprs accumulators = sum_tile(writer, group, block.rows_of(tile), weights, columns);
    for (int64_t i = 0; i < std::ssize(accumulators); ++i) {
      writer.store(totals, block.sum_address(tile * tiling.tile.rows + i / columns, i % columns),
                   combine_lanes(writer, addition, {accumulators[i]})[0]);
    }
  });
  block.finish_all(totals);
  writer.finish();
}

/// The group as a fold whose last axis is that of the rows, with the columns just outside it; if that suits it.
std::optional<Rows> across_rows(const Contraction& group, const ContractAxes& axes, const Target& target) {
  const int lanes = natural_lanes(target);
  const int64_t columns = product(extents_of(axes.columns)).as_int().value_or(0);
  if (columns < 2 || columns > lanes / 4 || axes.rows.empty() || group.lhs.kind() != ExprKind::Load ||
      !is_float(group.accumulator.type())) {
    return std::nullopt;
  }
  const Expr& row = axes.rows.back();
  const auto lies_along = [&](const Expr& address) {
    const auto affine = split_affine(address, row);
    return affine && affine->stride.as_int() == 1;
  };
  if (estimate(row.extent()) < lanes || !lies_along(group.lhs.position()[0]) ||
      !std::ranges::all_of(group.epilogue, lies_along, &Store::address)) {
    return std::nullopt;
  }
  Rows rows = as_rows(group);
  rows.axes = axes.batch;
  rows.axes.insert(rows.axes.end(), axes.rows.begin(), axes.rows.end());
  rows.axes.insert(rows.axes.end() - 1, axes.columns.begin(), axes.columns.end());
  return rows;
}

/// A host value: whether dot products beat packing a second operand that only the run knows.
Expr has_few_rows(const Contraction& group, const ContractAxes& axes, const Target& target) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kLeastVectors = 4;
  const auto lies_along_sum = [&](const Expr& operand) {
    const auto affine =
        operand.kind() == ExprKind::Load ? split_affine(operand.position()[0], group.inner.back()) : std::nullopt;
    return affine && affine->stride.as_int() == 1;
  };
  if (group.inner.size() != 1 || axes.rows.empty() || axes.columns.empty() || group.accumulator.type() != DType::F32 ||
      group.rhs.kind() != ExprKind::Load || group.buffers[group.rhs.id()].constant || !lies_along_sum(group.lhs) ||
      !lies_along_sum(group.rhs)) {
    return boolean(false);
  }
  return le(product(extents_of(axes.rows)), kMostRows) &
         ge(group.inner[0].extent(), kLeastVectors * natural_lanes(target));
}

void generate_few_rows(const Contraction& group, const Expr& applies, const Target& target, Plan& plan) {
  const size_t first = plan.launches.size();
  const ContractAxes axes = classify_axes(group);
  Rows rows = as_rows(group);
  rows.axes = axes.batch;
  for (const Exprs& more : {axes.columns, axes.rows}) rows.axes.insert(rows.axes.end(), more.begin(), more.end());
  rows_cpu(std::move(rows), target, plan);
  plan.idle_unless(first, applies);
  if (applies.is_true()) return;
  const size_t second = plan.launches.size();
  gemm_cpu(group, target, 1).front().generate(plan);
  plan.idle_unless(second, !applies);
}

}  // namespace

Candidates few_columns_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  if (const std::optional<Rows> rows = across_rows(group, classify_axes(group), target))
    return {{"across_rows", [=, &target](Plan& plan) { rows_cpu(*rows, target, plan); }}};
  if (const Expr applies = has_few_rows(group, classify_axes(group), target); !applies.is_false())
    return {{"few_rows", [=, &target](Plan& plan) { generate_few_rows(group, applies, target, plan); }}};
  if (!suits(group, classify_axes(group), target)) return {};
  return {{"few_columns", [=, &target](Plan& plan) { generate_few_columns(group, target, plan); }}};
}

}  // namespace isorun::compiler::schedule
