#pragma once

#include <unordered_map>

#include "base/function_ref.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {

/// Appends instructions to a kernel. A pure instruction is built once, in the outermost block that has all its
/// operands, so callers repeat index arithmetic freely and no emitter needs an optimiser.
class Builder {
 public:
  explicit Builder(Kernel& kernel);

  Kernel& kernel() { return kernel_; }
  Type type(Value value) const { return kernel_.type(value); }
  /// How many loops and branches enclose the definition of `value`.
  int depth(Value value) const { return depths_[value.id]; }

  int add_memory(const Memory& memory);
  Value add_argument(DType type);

  Value constant(Type type, Bits bits);
  /// A constant of the kernel's index type.
  Value index(int64_t value);
  Value group_id();
  Value thread_id();
  /// Any ScalarOp but Cast and Bitcast. Scalar operands are splat to the lanes of the others.
  Value scalar(ScalarOp op, Values operands);
  Value cast(DType type, Value value);
  Value bitcast(DType type, Value value);
  /// `value` itself if it already has `lanes`.
  Value splat(Value value, int lanes);
  Value build(const Values& parts);
  Value extract(Value vector, int first, int lanes = 1);

  Value load(int memory, Value position, int lanes = 1, Value mask = {}, int alignment = 1);
  void store(int memory, Value position, Value value, Value mask = {}, int alignment = 1);

  Values loop(Value count, const Values& initial, FunctionRef<Values(Value, const Values&)> body, int unroll = 0);
  /// `body` gives the condition first.
  Values repeat(const Values& initial, FunctionRef<Values(const Values&)> body);
  Values branch(Value condition, FunctionRef<Values()> then, FunctionRef<Values()> otherwise = {});

  /// A For, Repeat or If like `old`, on other operands. `body` builds what stands for each of its blocks.
  Values control_like(const Instruction& old, const Values& operands,
                      FunctionRef<Values(const Block&, const Values& parameters)> body);

  /// A matrix instruction whose operands are values.
  Value multiply(const MatrixInstruction& instruction, Value lhs, Value rhs, Value accumulator);

  /// Any instruction without blocks, given the types of its results.
  Values append(Instruction instruction, const std::vector<Type>& results = {});

 private:
  struct Level {
    Block* block;
    std::vector<Hash> defined;
  };

  Value new_value(Type type, int depth);
  Value pure(Instruction instruction, Type type);
  Block build_block(const std::vector<Type>& parameters, FunctionRef<Values(const Values&)> body);
  std::vector<Type> types_of(const Values& values) const;

  Kernel& kernel_;
  std::vector<Level> levels_;
  std::vector<int> depths_;
  std::unordered_map<Hash, Value, HashHasher> numbered_;
};

}  // namespace isorun::compiler::kernel
