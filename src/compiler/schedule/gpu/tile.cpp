#include "compiler/schedule/gpu/tile.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/stages.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;

Expr as_element(const Writer& writer, const SharedTile& tile, const Expr& value) {
  return bitcast(writer.describe(tile.buffer).type, value);
}

}  // namespace

void start_copy(Writer& writer, const Expr& source, int buffer, const Expr& address, int width, bool streams) {
  Exprs arguments = {address, substitute(source.position()[0], with({}, {lane_axis(width)}, {0}))};
  if (!source.predicate().is_true()) arguments.push_back(source.predicate());
  writer.ir().append({.op = Op::AsyncCopy,
                      .memory = writer.memory_of(buffer),
                      .attribute = kernel::CopySource{writer.memory_of(static_cast<int>(source.id())), width, streams},
                      .operands = writer.values(arguments)});
}

TileLayout padded_layout(DType type, bool is_k_major, int mn, int k) {
  if (is_k_major) return {mn, k, k + std::max(16 / byte_size(type), 8)};
  return {k, mn, mn + 16 / byte_size(type)};
}

Expr SharedTile::address(const Expr& line, const Expr& place) const {
  if (layout.panel == 0) return start + line * layout.pitch + place;
  constexpr int kRuns = 8;
  const int run_length = layout.panel / kRuns;
  const Expr run = floor_mod(floor_div(place, run_length), kRuns) ^ floor_mod(line, kRuns);
  return start + (floor_div(place, layout.panel) * layout.lines + line) * layout.panel + run * run_length +
         floor_mod(place, run_length);
}

std::array<Expr, 2> place_in_bands(Writer& writer, const Expr& flat, const Expr& rows, const Expr& columns,
                                   int64_t band) {
  const Exprs place = writer.compute_position(flat, {ceil_div(rows, band), columns * band});
  const Expr height = part_of(rows, place[0] * band, band);
  return {writer.compute_index(place[0] * band + floor_mod(place[1], height), rows),
          writer.compute_index(floor_div(place[1], height), columns)};
}

int trips_over(Writer& writer, int lines, int length, int width) {
  return static_cast<int>(divide_up(lines * length / width, writer.ir().kernel().threads));
}

Share share_of(Writer& writer, int lines, int length, int width, const Expr& trip) {
  const Expr number = trip * writer.ir().kernel().threads + writer.thread_id();
  const Expr line = floor_div(number, length / width);
  return {line, floor_mod(number, length / width) * width, lt(line, lines)};
}

void fetch_tile(Writer& writer, const MatrixOperand& operand, const ExprMap& batch, const Expr& mn, const Expr& k,
                const Expr& wanted, const SharedTile& tile, Stores& pending) {
  const TileLayout& layout = tile.layout;
  for (int trip = 0; trip < trips_over(writer, layout.lines, layout.length, operand.width); ++trip) {
    const Share share = share_of(writer, layout.lines, layout.length, operand.width, trip);
    const Expr value = operand.read(batch, mn + (operand.is_k_major ? share.line : share.place),
                                    k + (operand.is_k_major ? share.place : share.line),
                                    wanted & (operand.is_copy ? boolean(true) : share.valid));
    const Expr address = tile.address(share.line, share.place);
    if (operand.is_copy && value.kind() == ExprKind::Load) {
      writer.when(share.valid, [&] { start_copy(writer, value, tile.buffer, address, operand.width); });
    } else {
      pending.push_back({tile.buffer, address + lane_axis(operand.width),
                         writer.compute({as_element(writer, tile, value)})[0], share.valid});
    }
  }
}

void add_tile_stores(Writer& writer, const MatrixOperand& operand, const ExprMap& batch, const Expr& mn, const Expr& k,
                     const SharedTile& tile, Stores& stores) {
  const TileLayout& layout = tile.layout;
  const int run = operand.is_k_major ? 1 : operand.width;
  const Expr runs = floor_div(extents_of({&operand.mn, 1})[0], run);
  for (int trip = 0; trip < trips_over(writer, layout.lines, layout.length, operand.width); ++trip) {
    const Share share = share_of(writer, layout.lines, layout.length, operand.width, trip);
    const Expr line = min(share.line, layout.lines - 1);
    const Expr clamped = min(floor_div(mn + (operand.is_k_major ? line : share.place), run), runs - 1);
    const Expr value = operand.read_within(batch, clamped * run, k + (operand.is_k_major ? share.place : line));
    stores.push_back({tile.buffer, tile.address(share.line, share.place) + lane_axis(operand.width),
                      as_element(writer, tile, value), share.valid});
  }
}

void store_fragments(Writer& writer, const kernel::Values& fragments, const SharedTile& tile, const Expr& lane,
                     const Expr& row, const Expr& column) {
  int pair = 0;
  for (const kernel::Value value : fragments) {
    for (int first = 0; first < writer.ir().type(value).lanes; first += 2, ++pair) {
      const Expr start =
          tile.address(row + floor_div(lane, 4) + pair % 2 * 8, column + floor_mod(lane, 4) * 2 + pair / 2 * 8);
      writer.store(tile.buffer, start + lane_axis(2), writer.wrap(writer.ir().extract(value, first, 2)));
    }
  }
}

}  // namespace isorun::compiler::schedule
