#include "compiler/schedule/gpu/cooperative.h"

#include "compiler/schedule/gpu/worker.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;
using Role = kernel::Matrix::Role;

/// Its sums are matrices that cover its tile in row-major order.
class CooperativeWorker final : public Worker {
 public:
  CooperativeWorker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling)
      : Worker(writer, product, tiling), unit_(writer, product.tile_type) {}

  Exprs zeros() override { return writer_.wrap(Values(static_cast<size_t>(count(0)) * count(1), unit_.zeros())); }

  void store(const Exprs& sums, const SharedTile& tile) override {
    const Values matrices = writer_.values(sums);
    for (int i = 0; i < count(0) * count(1); ++i) {
      unit_.store(matrices[i], tile, slice_ * tiling_.tile(0) + own(0, i / count(1)), own(1, i % count(1)));
    }
  }

 private:
  /// How many matrices lie along a side of the worker's tile, and where in the group's tile number `i` of them starts.
  int count(int which) const { return tiling_.worker_tile[which] / unit_.side(which); }
  Expr own(int which, int i) const { return place_[which] * tiling_.worker_tile[which] + i * unit_.side(which); }

  int most_unrolled() const override { return emulates_matrices(writer_.target()) ? 1 : 4; }

  Values read(const SharedTile& tile, int which, const Expr& depth) {
    Values matrices;
    for (int i = 0; i < count(which); ++i) {
      matrices.push_back(unit_.load(which, tile, product_.factors[which].along_depth, own(which, i), depth));
    }
    return matrices;
  }

  void add_chunk(const std::array<SharedTile, 2>& factors, const Expr& depth, Values& sums) override {
    for (int done = 0; done < worker_depth(product_); done += unit_.depth()) {
      const Values left = read(factors[0], 0, depth + done);
      const Values right = read(factors[1], 1, depth + done);
      for (size_t i = 0; i < sums.size(); ++i) {
        sums[i] = unit_.add_product(left[i / right.size()], right[i % right.size()], sums[i]);
      }
    }
  }

  CooperativeUnit unit_;
};

}  // namespace

CooperativeUnit::CooperativeUnit(Writer& writer, DType factors)
    : writer_(writer),
      instruction_(find_matrix_instruction(writer.target(), MatrixUnit::Cooperative, factors, factors).value()) {}

kernel::Type CooperativeUnit::type_of(Role role) const {
  const auto [m, n, k] = instruction_.shape;
  const int rows = role == Role::Right ? k : m;
  const int columns = role == Role::Left ? k : n;
  return {role == Role::Sums ? instruction_.accumulator : instruction_.lhs,
          rows * columns / writer_.target().subgroup_size,
          {role, static_cast<uint8_t>(rows), static_cast<uint8_t>(columns)}};
}

Value CooperativeUnit::zeros() { return writer_.ir().constant(type_of(Role::Sums), 0); }

Value CooperativeUnit::load(int which, const SharedTile& tile, bool along_depth, const Expr& side, const Expr& depth) {
  // Lines along the depth are the first factor's rows and the second's columns.
  const Expr start = along_depth ? tile.address(side, depth) : tile.address(depth, side);
  return writer_.ir().append({.op = Op::CooperativeLoad,
                              .memory = writer_.memory_of(tile.buffer),
                              .attribute = kernel::Orientation{.is_transposed = along_depth == (which == 1)},
                              .operands = writer_.values({start, tile.layout.pitch})},
                             {type_of(which == 0 ? Role::Left : Role::Right)})[0];
}

Value CooperativeUnit::add_product(Value left, Value right, Value sums) {
  return writer_.ir().multiply(instruction_, left, right, sums);
}

void CooperativeUnit::store(Value sums, const SharedTile& tile, const Expr& row, const Expr& column) {
  Values operands = writer_.values({tile.address(row, column), tile.layout.pitch});
  operands.push_back(sums);
  writer_.ir().append({.op = Op::CooperativeStore,
                       .memory = writer_.memory_of(tile.buffer),
                       .attribute = kernel::Orientation{},
                       .operands = operands});
}

std::unique_ptr<Worker> make_cooperative_worker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling) {
  return std::make_unique<CooperativeWorker>(writer, product, tiling);
}

}  // namespace isorun::compiler::schedule
