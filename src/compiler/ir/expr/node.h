#pragma once

#include <atomic>

#include "compiler/ir/expr/expr.h"

/// The representation of expressions, for this layer alone.
namespace isorun::compiler {

struct ExprNode {
  ExprKind kind = ExprKind::Constant;
  DType type = DType::Index;
  ScalarOp op = ScalarOp::Add;
  /// The bits of a Constant, the offset of a Sum, else the id.
  int64_t number = 0;
  Exprs operands;
  std::vector<int64_t> coefficients;
  int64_t hint = 0;
  /// Of a FloorMod: the quotient of the same operands. Each sum that holds the remainder looks for it.
  Expr quotient;
  /// Given for a Symbol; `adopt` works out all the others, and the fields below.
  Interval interval;

  Hash hash;
  /// A bit for each ExprKind that occurs.
  uint32_t kinds = 0;
  /// A Bloom filter of the symbols, axes, variables and loads that occur.
  uint64_t leaves = 0;
  int32_t tree_size = 1;
  /// Its value with every symbol at its hint, if it is a host value that calls no elementary function.
  std::optional<Bits> typical;
  mutable uint32_t references = 1;
};

/// Makes an expression of a node as it stands, unless its interval holds only one value, or it is a large host value.
Expr adopt(ExprNode&& node);
const ExprNode& node_of(const Expr& e);

/// A defined Symbol for a host value; the value itself if it holds a symbol that will be substituted.
Expr name_host_value(const Expr& value);

/// Whether walks leave out a node's operands: the extent of an Axis, or the definition of a Symbol.
inline bool hides_operands(ExprKind kind) { return kind == ExprKind::Axis || kind == ExprKind::Symbol; }

/// `e` with every symbol at its hint, or a guess where that is not a constant.
Bits typical_bits(const Expr& e);

Interval interval_of(const ExprNode& node);

inline uint64_t leaf_bit(const Hash& hash) { return uint64_t{1} << (hash.high % 64); }

inline int64_t floor_quotient(int64_t a, int64_t b) {
  return static_cast<int64_t>(apply(ScalarOp::Div, DType::I64, DType::I64, a, b)) -
         (b != 0 && b != -1 && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace isorun::compiler
