#pragma once

#include "compiler/emit/spirv/cooperative.h"

namespace isorun::compiler::emit::spirv {

/// MatrixLoad, MatrixMultiply and HalvesMulAdd under the feature matrix-fragments, where the lanes of a fragment are
/// the thread's elements of a cooperative matrix. All take and give lanes.
class Fragments {
 public:
  Fragments(Assembler& out, Arithmetic& math, Packer& packer, CooperativeMatrices& matrices)
      : out_(out), math_(math), packer_(packer), matrices_(matrices) {}

  Words load(const CooperativeMatrices::Place& place);
  Words multiply(const Words& left, const Words& right, const Words& accumulators);
  /// Each operand is two F16 lanes, or one word.
  Words mul_add_halves(const std::array<Words, 3>& operands);

 private:
  Id pair_type();
  /// A vector of two half floats.
  Id as_pair(const Words& lanes);
  Id as_matrix(const kernel::Type& type, const Words& lanes);
  /// The F16 lanes of a vector or matrix of half floats.
  Words halves_of(Id composite, uint32_t count);

  Assembler& out_;
  Arithmetic& math_;
  Packer& packer_;
  CooperativeMatrices& matrices_;
};

}  // namespace isorun::compiler::emit::spirv
