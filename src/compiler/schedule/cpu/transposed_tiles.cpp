#include "compiler/schedule/cpu/transposed_tiles.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

bool lies_across(const Expr& load, const Expr& across, const Expr& along) {
  const Expr& address = load.position()[0];
  if (load.type() == DType::Bool || address.contains(ExprKind::Load) || load.predicate().contains(ExprKind::Load))
    return false;
  const auto affine = split_affine(address, across);
  return affine && affine->stride.as_int() == 1 && typical_stride(address, along) >= kLeastTileSide;
}

/// Writes to `scratch` the columns of the square at `row` and `column` of the tile.
void transpose_square(Writer& writer, const Expr& load, const TransposedTile& tile, const Expr& row, const Expr& column,
                      int side, int scratch, bool is_whole) {
  const Expr place = tile.first + column + lane_axis(side);
  const Expr valid = is_whole ? boolean(true) : lt(place, tile.across.extent());
  kernel::Values rows;
  for (int r = 0; r < side; ++r) {
    const Expr along = is_whole ? tile.start + row + r : min(tile.start + row + r, tile.end - 1);
    const Expr element = predicated(substitute(load, {{tile.across, place}, {tile.along, along}}), valid);
    // The rows are too many for the processor to notice that each is read in order.
    const Expr ahead = substitute(load.position()[0], {{tile.across, tile.first + 2 * kTileSide}, {tile.along, along}});
    if (is_whole) writer.prefetch(static_cast<int>(load.id()), ahead);
    rows.push_back(writer.ir().splat(writer.value(element), side));
  }
  const Exprs columns = writer.wrap(transpose_lanes(writer, rows));
  for (int c = 0; c < side; ++c) writer.store(scratch, (column + c) * kTileSide + row + lane_axis(side), columns[c]);
}

}  // namespace

bool is_worth_transposing(const Expr& load, const Expr& across, const Expr& along, const Target& target) {
  return has_shuffles(target) && lies_across(load, across, along);
}

Expr transposed_axis(const Rows& group, const Target& target) {
  const auto is_short = [](const Expr& axis) { return axis.extent().interval().high < kLeastTileSide; };
  if (group.axes.size() < 2 || !inner_axes(group).empty() || !has_shuffles(target) || is_short(group.axes.back()))
    return 0;
  for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
    const auto found = std::ranges::find_if(
        group.axes, [&](const Expr& axis) { return !is_short(axis) && lies_across(load, axis, group.axes.back()); });
    if (found != group.axes.end() && !group.buffers[load.id()].constant) return *found;
  }
  return 0;
}

Expr read_transposed(Writer& writer, const Expr& load, const TransposedTile& tile) {
  const int side = std::min(writer.target().vector_bytes / byte_size(load.type()), kTileSide);
  const int squares = kTileSide / side;
  const int64_t squares_along = divide_up(tile.lanes, side);
  const Expr is_whole =
      le(tile.first + kTileSide, tile.across.extent()) & le(tile.start + squares_along * side, tile.end);
  const int scratch = writer.add_memory(kernel::Space::Shared, load.type(), int64_t{kTileSide} * kTileSide);
  for (const bool whole : {true, false}) {
    writer.when(whole ? is_whole : !is_whole, [&] {
      writer.loop(squares_along * squares, [&](const Expr& i) {
        transpose_square(writer, load, tile, floor_div(i, squares) * side, floor_mod(i, squares) * side, side, scratch,
                         whole);
      });
    });
  }
  return writer.load(scratch, (tile.across - tile.first) * kTileSide + tile.along - tile.start);
}

std::vector<Stage> read_transposed(Writer& writer, std::vector<Stage> stages, const ExprMap& at,
                                   const TransposedTile& tile) {
  Rows group{.stages = std::move(stages)};
  ExprMap staged;
  for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
    if (lies_across(load, tile.across, tile.along)) staged[load] = read_transposed(writer, substitute(load, at), tile);
  }
  change_exprs(group, [&](const Expr& e) { return substitute(e, staged); });
  return std::move(group.stages);
}

}  // namespace isorun::compiler::schedule
