#pragma once

#include "compiler/ir/kernel/builder.h"
#include "compiler/legalize/term.h"

namespace isorun::compiler::legalize {

/// Rebuilds a kernel one instruction at a time, each old value becoming one new value. Left as it is, it makes a copy;
/// a pass overrides what it changes. Memories and arguments keep their places.
class Rewriter {
 public:
  explicit Rewriter(const Kernel& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// May be called once.
  Kernel run();

 protected:
  /// The type of the value that stands for an old one of `type`.
  virtual Type lower(Type type) const { return type; }
  virtual Memory lower_memory(Memory memory) const;
  /// Builds what stands for `old`, which has no blocks, from the values that stand for its operands.
  virtual Values rewrite(const Instruction& old, const Values& operands) { return copy(old, operands); }

  /// `old` with new operands and lowered result types.
  Values copy(const Instruction& old, const Values& operands);

  const Kernel& source() const { return source_; }
  Type result_type(const Instruction& old) const { return source_.type(old.results[0]); }
  Type operand_type(const Instruction& old, size_t place) const { return source_.type(old.operands[place]); }
  Builder& builder() { return builder_; }
  Term term(Value value) { return {builder_, value}; }

 private:
  Values rewrite_block(const Block& block, const Values& parameters);
  Values mapped(const Values& old) const;
  void bind(const Values& old, const Values& values);

  const Kernel& source_;
  Kernel result_;
  Builder builder_;
  Values values_;
};

/// Whether a value or a memory of `kernel` has an element type that `matches`.
bool uses_type(const Kernel& kernel, FunctionRef<bool(DType)> matches);

}  // namespace isorun::compiler::legalize
