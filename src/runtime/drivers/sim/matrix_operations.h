#pragma once

#include "runtime/drivers/sim/matrix.h"
#include "runtime/drivers/sim/thread_group.h"
#include "runtime/drivers/sim/wgmma_unit.h"

namespace isorun::runtime {

/// The instructions in which a warp, a subgroup or a warpgroup works on one matrix.
class MatrixOperations : protected ThreadGroup {
 protected:
  using ThreadGroup::ThreadGroup;

  void perform_on_matrices(const Instruction& instruction);

  PhaseBarriers barriers_{memory_};
  WgmmaUnit wgmma_{memory_, barriers_};

 private:
  void each_warp(const char* operation, FunctionRef<void(int)> visit) const;
  void each_subgroup(const Instruction& cooperation, FunctionRef<void(int)> visit) const;
  /// Element `number` of a subgroup's cooperative matrix, of which each thread has `lanes`.
  std::byte* element_of(Register place, size_t size, int first, int lanes, int number) const;
  void transfer_cooperatively(const Instruction& access, int first);
  /// A subgroup's cooperative matrix of `count` elements, in row-major order.
  std::vector<float> gather_matrix(Register place, DType type, int first, int count) const;
  /// The result of a product is its third operand plus `sum`.
  void add_sum(const Instruction& multiply, int thread, size_t lane, float sum);
  void multiply_cooperatively(const Instruction& multiply, int first);
  void load_matrices(const Instruction& load, int warp);
  /// Of bytes, it takes number `half` of each pair.
  template <int kLanes>
  Fragments<kLanes> widen(Register place, DType type, int warp, int half) const;
  void multiply_matrices(const Instruction& multiply, int warp);
  void each_warpgroup(FunctionRef<void(int)> visit) const;
  void warpgroup_multiply(const Instruction& multiply);
  void warpgroup_wait(const Instruction& wait);
};

}  // namespace isorun::runtime
