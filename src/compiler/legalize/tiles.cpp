#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"

namespace isorun::compiler::legalize {
namespace {

class TileExpander final : public Rewriter {
 public:
  explicit TileExpander(const Kernel& kernel) : Rewriter(kernel) {
    memories_.fill(-1);
    any_instruction(kernel.body, [&](const Instruction& each) {
      if (each.op == Op::TileLoad || each.op == Op::TileStore)
        elements_.at(each.get<TileRegister>().number) = kernel.memories[each.memory].element;
      return false;
    });
  }

 private:
  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op == Op::TileMultiply) return multiply(old.get<TileProduct>());
    if (old.op != Op::TileZero && old.op != Op::TileLoad && old.op != Op::TileStore) return copy(old, operands);
    Builder& b = builder();
    const int tile = old.get<TileRegister>().number;
    return b.loop(b.index(kTileLines), {}, [&](Value line, const Values&) {
      const auto position = [&] {
        return b.scalar(ScalarOp::Add, {operands[0], b.scalar(ScalarOp::Mul, {line, operands[1]})});
      };
      if (old.op == Op::TileStore) {
        b.store(old.memory, position(), load_line(tile, line));
      } else {
        store_line(tile, line,
                   old.op == Op::TileZero ? b.constant({elements_[tile], width(tile)}, 0)
                                          : b.load(old.memory, position(), width(tile)));
      }
      return Values{};
    });
  }

  Values multiply(const TileProduct& product) {
    Builder& b = builder();
    MatrixInstruction dot = product.instruction;
    dot.unit = MatrixUnit::DotProduct;
    dot.shape = {1, dot.shape.n, dot.shape.k / kTileLines};
    return b.loop(b.index(kTileLines), {}, [&](Value row, const Values&) {
      const auto add_line = [&](Value line, const Values& sums) {
        const Value first =
            b.scalar(ScalarOp::Add, {start(product.left, row), b.scalar(ScalarOp::Mul, {line, b.index(dot.shape.k)})});
        return Values{
            b.multiply(dot, b.load(memory(product.left), first, dot.shape.k), load_line(product.right, line), sums[0])};
      };
      store_line(product.sums, row, b.loop(b.index(kTileLines), {load_line(product.sums, row)}, add_line)[0]);
      return Values{};
    });
  }

  int width(int tile) const { return kTileLineBytes / byte_size(elements_[tile]); }
  Value start(int tile, Value line) { return builder().scalar(ScalarOp::Mul, {line, builder().index(width(tile))}); }
  Value load_line(int tile, Value line) { return builder().load(memory(tile), start(tile, line), width(tile)); }
  void store_line(int tile, Value line, Value value) { builder().store(memory(tile), start(tile, line), value); }

  int memory(int tile) {
    if (memories_[tile] < 0)
      memories_[tile] = builder().add_memory(
          {.space = Space::Shared, .element = elements_[tile], .elements = int64_t{kTileLines} * width(tile)});
    return memories_[tile];
  }

  std::array<DType, kTileRegisters> elements_{};
  std::array<int, kTileRegisters> memories_{};
};

}  // namespace

Kernel expand_tiles(const Kernel& kernel) { return TileExpander(kernel).run(); }

}  // namespace isorun::compiler::legalize
