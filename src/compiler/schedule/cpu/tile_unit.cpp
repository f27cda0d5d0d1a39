#include "compiler/schedule/cpu/tile_unit.h"

namespace isorun::compiler::schedule {

void multiply_tiles(Writer& writer, const MatrixInstruction& instruction, std::array<int, 2> tiles, int64_t steps,
                    const Lines& left, const Lines& right, const Lines& sums,
                    FunctionRef<void(const Expr& step)> each_step) {
  using kernel::Op;
  constexpr int kLeft = 4;
  constexpr int kRight = 6;
  const auto move = [&](Op op, int tile, const Lines& lines, const Expr& down, const Expr& across) {
    const int width = kTileLineBytes / byte_size(writer.describe(lines.buffer).type);
    writer.ir().append(
        {.op = op,
         .memory = writer.memory_of(lines.buffer),
         .attribute = kernel::TileRegister{tile},
         .operands = writer.values({lines.first + down * kTileLines * lines.pitch + across * width, lines.pitch})});
  };
  const auto for_each_tile = [&](FunctionRef<void(int, int)> body) {
    for (int i = 0; i < tiles[0] * tiles[1]; ++i) body(i / tiles[1], i % tiles[1]);
  };
  for_each_tile(
      [&](int i, int j) { writer.ir().append({.op = Op::TileZero, .attribute = kernel::TileRegister{2 * i + j}}); });
  writer.loop(steps, [&](const Expr& step) {
    // Tile registers are not renamed, so each is loaded just before its first use, when its last use is furthest back.
    for_each_tile([&](int i, int j) {
      if (j == 0) move(Op::TileLoad, kLeft + i, left, i, step);
      if (i == 0) move(Op::TileLoad, kRight + j, right, step, j);
      writer.ir().append(
          {.op = Op::TileMultiply, .attribute = kernel::TileProduct{instruction, 2 * i + j, kLeft + i, kRight + j}});
    });
    each_step(step);
  });
  for_each_tile([&](int i, int j) { move(Op::TileStore, 2 * i + j, sums, i, j); });
}

}  // namespace isorun::compiler::schedule
