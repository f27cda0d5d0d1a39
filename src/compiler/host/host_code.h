#pragma once

#include "compiler/ir/expr/rewrite.h"
#include "format/module/module.h"

namespace isorun::compiler::host {

/// Appends instructions to a host function, and keeps host values in its scalar registers.
class HostCode {
 public:
  explicit HostCode(module::Function& function) : function_(function), code_(&function.guard) {}

  /// Ends the guard; later instructions belong to the body.
  void start_body() { code_ = &function_.body; }

  int32_t new_scalar(Bits initial = 0);
  int32_t new_buffer() { return function_.buffer_count++; }

  /// The register of a symbol, to be written by whatever defines it.
  int32_t register_of(const Expr& symbol);
  /// Computes a host value, unless that has been done on every path to here, and gives its register.
  int32_t scalar(const Expr& value);

  /// A symbol for a size rounded up by less than a quarter, so that it seldom changes as the size creeps up.
  Expr coarsened(const Expr& size);

  /// Gives the instruction's place, for `land`.
  size_t add(module::HostOp op, std::vector<int32_t> operands, DType type = DType::I64);
  int32_t here() const { return static_cast<int32_t>(code_->size()); }
  /// Makes the jump at `place` continue here.
  void land(size_t place) { (*code_)[place].a[0] = here(); }

  /// Runs `write`, for code that may be skipped or repeated, and then forgets what it computed.
  void conditionally(FunctionRef<void()> write);

  /// Runs `write` for the body of a loop in which the Symbol `counter` goes from 0 below `limit`.
  void count(const Expr& counter, const Expr& limit, FunctionRef<void()> write);

 private:
  int32_t lower(const Expr& e);
  int32_t compute(const Expr& e);
  int32_t apply(ScalarOp op, DType type, DType operand_type, std::vector<int32_t> operands);
  int32_t apply_to_index(ScalarOp op, int32_t a, int32_t b);
  int32_t divide(const Expr& e);
  int32_t define(const Expr& symbol);

  module::Function& function_;
  std::vector<module::HostInstruction>* code_;
  std::unordered_map<Expr, int32_t, ExprHasher> registers_;
  Exprs computed_;
  ExprMap coarsened_;
};

}  // namespace isorun::compiler::host
