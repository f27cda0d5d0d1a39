#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/function_ref.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit {

/// Writes one kernel as an LLVM function. Values and control flow are the same everywhere and are written here; a
/// subclass gives the calling convention, memory access and the operations of its own kind of device.
class FunctionWriter {
 public:
  virtual ~FunctionWriter() = default;

  void write();

 protected:
  using Values = llvm::SmallVector<llvm::Value*, 4>;

  /// A Load or Store. `mask` may be null.
  struct Access {
    int memory;
    kernel::Type type;
    llvm::Value* position;
    llvm::Value* mask;
    /// Bytes that divide the address of a scalar position, or else of each lane.
    int64_t alignment;
  };

  /// `function` has no body yet.
  FunctionWriter(llvm::Function* function, const kernel::Kernel& kernel, bool has_fma);

  /// The address of the launch's buffer `number`, and the 64 bits of its scalar `number`.
  virtual llvm::Value* buffer(int number) = 0;
  virtual llvm::Value* argument(int number) = 0;
  /// The address of a Shared memory.
  virtual llvm::Value* shared(int memory) = 0;
  virtual llvm::Value* group_id() = 0;
  virtual llvm::Value* thread_id() = 0;
  virtual llvm::Value* load(const Access& access) = 0;
  virtual void store(const Access& access, llvm::Value* value) = 0;
  /// HiddenZero, Prefetch, Atomic, DotProduct and the operations of workgroups. Gives the result, if there is one.
  virtual llvm::Value* device_operation(const kernel::Instruction& instruction, const Values& operands) = 0;

  /// `operand` is the type of the last operand. A subclass may steer round its back end's faults.
  virtual llvm::Value* build(const Values& parts) { return concatenate(parts); }
  virtual llvm::Value* scalar_op(ScalarOp op, kernel::Type result, kernel::Type operand, const Values& operands);
  /// The vector in which a thread holds a value. It may have more than an equal share of a cooperative matrix.
  virtual kernel::Type held_as(kernel::Type type) const { return type; }

  llvm::IRBuilder<>& ir() { return ir_; }
  llvm::Module& module() { return *function_->getParent(); }
  llvm::Function& function() { return *function_; }
  const kernel::Kernel& kernel() const { return kernel_; }
  llvm::Type* type_of(kernel::Type type);

  /// A constant term of `position` is added last, where it becomes the instruction's displacement.
  llvm::Value* address(int memory, llvm::Value* position);
  /// Lanes `first` to `first + lanes - 1`; a scalar stands for every lane.
  llvm::Value* extract(llvm::Value* vector, int first, int lanes = 1);
  llvm::Value* concatenate(llvm::ArrayRef<llvm::Value*> parts);
  Values branch(llvm::Value* condition, FunctionRef<Values()> then, FunctionRef<Values()> otherwise);

 private:
  void bind_memories();
  Values write_block(const kernel::Block& block, const Values& parameters);
  Values write_instruction(const kernel::Instruction& instruction, const Values& operands);
  llvm::Value* write_pure(const kernel::Instruction& instruction, const Values& operands);
  Access access(const kernel::Instruction& instruction, kernel::Type type, llvm::Value* position, llvm::Value* mask);
  Values write_for(const kernel::Instruction& loop, llvm::Value* count, Values carried);
  Values iterate(const kernel::Block& body, llvm::Value* first, int64_t times, Values carried);
  Values counted_loop(const kernel::Block& body, llvm::Value* begin, llvm::Value* end, int64_t step,
                      const Values& initial);
  /// Runs `body` until the first value that it gives is false, carrying the others.
  Values repeat(const Values& initial, FunctionRef<Values(const Values&)> body);
  Values lookup(const kernel::Values& values) const;
  llvm::BasicBlock* new_block();

  llvm::Function* function_;
  const kernel::Kernel& kernel_;
  bool has_fma_;
  llvm::IRBuilder<> ir_;
  std::vector<llvm::Value*> values_;
  std::vector<llvm::Value*> bases_;
};

}  // namespace isorun::compiler::emit
