#include "compiler/schedule/gpu/cooperative.h"

#include "compiler/schedule/gpu/worker.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;
using kernel::Values;
using Role = kernel::Matrix::Role;

/// Its accumulators are matrices that cover its tile in row-major order.
class CooperativeWorker final : public Worker {
 public:
  CooperativeWorker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling)
      : Worker(writer, product, tiling), unit_(writer, product.tile_type) {}

  Exprs zeros() override { return writer_.wrap(Values(static_cast<size_t>(count(0)) * count(1), unit_.zeros())); }

  void store(const Exprs& accumulators, const SharedTile& tile) override {
    const Values matrices = writer_.values(accumulators);
    for (int i = 0; i < count(0) * count(1); ++i) {
      unit_.store(matrices[i], tile, slice_ * tiling_.tile(0) + own(0, i / count(1)), own(1, i % count(1)));
    }
  }

 private:
  /// How many matrices lie along M or N of the worker's tile, and where in the group's tile number `i` of them starts.
  int count(int which) const { return tiling_.worker_tile[which] / unit_.mn(which); }
  Expr own(int which, int i) const { return place_[which] * tiling_.worker_tile[which] + i * unit_.mn(which); }

  int most_unrolled() const override { return emulates_matrices(writer_.target()) ? 1 : 4; }

  Values read(const SharedTile& tile, int which, const Expr& k) {
    Values matrices;
    for (int i = 0; i < count(which); ++i) {
      matrices.push_back(unit_.load(which, tile, product_.operands[which].is_k_major, own(which, i), k));
    }
    return matrices;
  }

  void add_chunk(const std::array<SharedTile, 2>& operands, const Expr& k, Values& accumulators) override {
    for (int done = 0; done < worker_k(product_); done += unit_.k()) {
      const Values left = read(operands[0], 0, k + done);
      const Values right = read(operands[1], 1, k + done);
      for (size_t i = 0; i < accumulators.size(); ++i) {
        accumulators[i] = unit_.add_product(left[i / right.size()], right[i % right.size()], accumulators[i]);
      }
    }
  }

  CooperativeUnit unit_;
};

}  // namespace

CooperativeUnit::CooperativeUnit(Writer& writer, DType operands)
    : writer_(writer),
      instruction_(find_matrix_instruction(writer.target(), MatrixUnit::Cooperative, operands, operands).value()) {}

kernel::Type CooperativeUnit::type_of(Role role) const {
  const auto [m, n, k] = instruction_.shape;
  const int rows = role == Role::Right ? k : m;
  const int columns = role == Role::Left ? k : n;
  return {role == Role::Accumulator ? instruction_.accumulator : instruction_.lhs,
          rows * columns / writer_.target().subgroup_size,
          {role, static_cast<uint8_t>(rows), static_cast<uint8_t>(columns)}};
}

Value CooperativeUnit::zeros() { return writer_.ir().constant(type_of(Role::Accumulator), 0); }

Value CooperativeUnit::load(int which, const SharedTile& tile, bool is_k_major, const Expr& mn, const Expr& k) {
  // Lines along K are the first operand's rows and the second's columns.
  const Expr start = is_k_major ? tile.address(mn, k) : tile.address(k, mn);
  return writer_.ir().append({.op = Op::CooperativeLoad,
                              .memory = writer_.memory_of(tile.buffer),
                              .attribute = kernel::Orientation{.is_transposed = is_k_major == (which == 1)},
                              .operands = writer_.values({start, tile.layout.pitch})},
                             {type_of(which == 0 ? Role::Left : Role::Right)})[0];
}

Value CooperativeUnit::add_product(Value left, Value right, Value accumulators) {
  return writer_.ir().multiply(instruction_, left, right, accumulators);
}

void CooperativeUnit::store(Value accumulators, const SharedTile& tile, const Expr& row, const Expr& column) {
  Values arguments = writer_.values({tile.address(row, column), tile.layout.pitch});
  arguments.push_back(accumulators);
  writer_.ir().append({.op = Op::CooperativeStore,
                       .memory = writer_.memory_of(tile.buffer),
                       .attribute = kernel::Orientation{},
                       .operands = arguments});
}

std::unique_ptr<Worker> make_cooperative_worker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling) {
  return std::make_unique<CooperativeWorker>(writer, product, tiling);
}

}  // namespace isorun::compiler::schedule
