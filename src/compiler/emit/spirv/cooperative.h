#pragma once

#include "compiler/emit/spirv/storage.h"

namespace isorun::compiler::emit::spirv {

/// The instructions of SPV_KHR_cooperative_matrix.
class CooperativeMatrices {
 public:
  CooperativeMatrices(Assembler& out, Arithmetic& math) : out_(out), math_(math) {}

  /// A matrix in memory: `pitch` elements lie between the starts of its rows, or of its columns.
  struct Place {
    Storage& storage;
    Id position;
    Id pitch;
    bool by_columns;
  };

  Id type(const kernel::Type& matrix);
  Id constant(const kernel::Type& matrix, Bits bits);
  Id load(const kernel::Type& matrix, const Place& place);
  void store(const kernel::Type& matrix, const Place& place, Id value);
  /// `operands` are the two matrices and the accumulators.
  Id multiply(const kernel::Type& accumulators, Words operands);

 private:
  Id element_type(DType element);
  /// The operands of a load or a store, but for the value stored.
  Words operands_of(const kernel::Type& matrix, const Place& place);

  Assembler& out_;
  Arithmetic& math_;
};

}  // namespace isorun::compiler::emit::spirv
