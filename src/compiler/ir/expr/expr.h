#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "base/scalar.h"

namespace isorun::compiler {

enum class ExprKind : uint8_t {
  Constant,
  /// A value that the host program knows. A free symbol is a size or another Index. A defined one names a host value
  /// that has grown large: its one operand, which neither the simplifier nor any walk enters.
  Symbol,
  Axis,      ///< A position from 0 up to, not including, its one operand. Has type Index.
  Variable,  ///< Stands for a value that the surrounding structure supplies.
  Load,      ///< An element of tensor or buffer `id`; zero, with nothing read, where the predicate is false.
  Scalar,    ///< A ScalarOp.
  Math,      ///< A MathFunction, which expand_math turns into ScalarOps.
  // The canonical form of Index arithmetic.
  Sum,       ///< offset + the operands times their coefficients. Operands are sorted, and neither Sum nor Constant.
  Product,   ///< Of two or more sorted operands, none of them Sum, Product or Constant.
  FloorDiv,  ///< Rounds down. Unspecified, yet harmless, when the divisor is 0.
  FloorMod,  ///< Has the sign of the divisor.
};

/// The least and greatest value of an Index or Bool expression. The limits of int64_t mean "unbounded".
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

/// No dimension of a tensor is longer.
inline constexpr int64_t kMaxExtent = int64_t{1} << 48;

/// Proofs about a position walk it as a tree, so past this tree_size they give up, and passes stop composing it.
inline constexpr int32_t kMostPositionSize = 128;

struct ExprNode;

/// An immutable scalar expression: a size, a position or an element's value.
///
/// The functions below simplify as they build. Each node carries a 128-bit hash of its structure, and that hash is its
/// identity: equality costs one comparison, and no table is shared between threads. Index arithmetic is exact, and is
/// kept as a sorted polynomial with intervals; the other types follow ScalarOp.
///
/// Each layer of a model may compute its sizes from those of the last, so host values would grow without end. One that
/// passes a limit becomes a defined Symbol, which keeps the cost of every operation on sizes bounded.
class Expr {
 public:
  /// No expression. Only `defined`, comparison and assignment may be used.
  Expr() = default;
  /// An Index constant.
  template <std::integral Int>
    requires(!std::same_as<Int, bool>)
  Expr(Int value) : Expr(index_constant(static_cast<int64_t>(value))) {}

  Expr(const Expr& other);
  Expr(Expr&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Expr& operator=(Expr other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Expr();

  bool defined() const { return node_ != nullptr; }
  ExprKind kind() const;
  DType type() const;
  const std::vector<Expr>& operands() const;
  const Expr& operand(size_t i) const { return operands()[i]; }
  const Hash& hash() const;
  Interval interval() const;

  /// Of a Constant.
  Bits bits() const;
  /// Of a Symbol, Axis, Variable or Load; for Math, its MathFunction. A defined Symbol has the greatest id of the free
  /// ones that it rests on.
  int64_t id() const;
  /// Of a Scalar.
  ScalarOp op() const;
  bool is(ScalarOp op) const;
  /// Of an Axis.
  const Expr& extent() const { return operand(0); }
  /// Of a Load.
  const Expr& predicate() const { return operand(0); }
  std::span<const Expr> position() const { return std::span(operands()).subspan(1); }
  /// Of a Sum.
  int64_t offset() const;
  const std::vector<int64_t>& coefficients() const;
  /// Of a Symbol: the bits of a typical value, for cost models only.
  int64_t hint() const;
  bool is_defined_symbol() const { return kind() == ExprKind::Symbol && !operands().empty(); }
  const Expr& definition() const { return operand(0); }
  /// The nodes that it would have if no part were shared, up to about a billion. A host value within an expression that
  /// is none counts as one.
  int32_t tree_size() const;

  bool is_constant() const { return kind() == ExprKind::Constant; }
  /// The value of an integer or Bool constant.
  std::optional<int64_t> as_int() const;
  bool is_true() const { return type() == DType::Bool && as_int() == 1; }
  bool is_false() const { return type() == DType::Bool && as_int() == 0; }

  /// Whether a node of this kind occurs, the extents of axes aside.
  bool contains(ExprKind kind) const;
  /// Made of constants and symbols alone, so that the host program can compute it.
  bool is_host_value() const;

  /// Same structure. `eq` builds a comparison.
  bool operator==(const Expr& other) const;

 private:
  friend Expr adopt(ExprNode&& node);
  friend const ExprNode& node_of(const Expr& e);
  static Expr index_constant(int64_t value);

  const ExprNode* node_ = nullptr;
};

struct ExprHasher {
  size_t operator()(const Expr& e) const { return e.hash().low; }
};

using Exprs = std::vector<Expr>;

// Leaves.

Expr constant_bits(DType type, Bits bits);
/// `value` converted to `type` by the rules of Cast.
Expr constant(DType type, double value);
Expr int_constant(DType type, int64_t value);
Expr boolean(bool value);
/// A negative id is for a symbol that will be substituted, and so is never hidden in a definition.
Expr symbol(int64_t id, Interval range, int64_t hint);
/// The constant 0 if `extent` is 1.
Expr axis(int64_t id, const Expr& extent);
Expr variable(int64_t id, DType type);
Expr load(int64_t id, DType type, std::span<const Expr> position, const Expr& predicate = boolean(true));

// Operations. Operands must have one type, except that an Index constant takes the type of its partner, so `x * 2` and
// `max(x, 0)` work for any x. Storage-only types are widened to their compute type, and the result is narrowed again.

/// Any ScalarOp but Cast and Bitcast.
Expr scalar_op(ScalarOp op, Exprs operands);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
/// Truncating for integers, as in C. Sizes and positions want floor_div and floor_mod.
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);

// Comparisons are named functions, so that the operators keep their meaning for containers.
Expr eq(const Expr& a, const Expr& b);
Expr ne(const Expr& a, const Expr& b);
Expr lt(const Expr& a, const Expr& b);
Expr le(const Expr& a, const Expr& b);
inline Expr gt(const Expr& a, const Expr& b) { return lt(b, a); }
inline Expr ge(const Expr& a, const Expr& b) { return le(b, a); }
/// 0 <= position < extent
Expr in_range(const Expr& position, const Expr& extent);

Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return min(max(x, low), high); }
Expr abs(const Expr& a);
Expr sqrt(const Expr& a);
Expr floor(const Expr& a);
Expr round_even(const Expr& a);
/// a * b + c, for any numeric type.
Expr mul_add(const Expr& a, const Expr& b, const Expr& c);
/// Both sides are evaluated: it is a Load's own predicate that keeps it in bounds.
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);
/// Index has 32 bits on some devices, so clamp data in its own type before casting it to Index.
Expr cast(DType type, const Expr& a);
Expr bitcast(DType type, const Expr& a);

/// For any integer type.
Expr floor_div(const Expr& a, const Expr& b);
Expr floor_mod(const Expr& a, const Expr& b);
inline Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
inline Expr round_up(const Expr& a, const Expr& b) { return ceil_div(a, b) * b; }
Expr product(std::span<const Expr> factors);

/// The type of the operands of a Scalar, the condition of Select aside.
inline DType operand_type(const Expr& e) { return e.operands().back().type(); }

/// Elementary functions on floats. See compiler/ir/math/functions.h.
enum class MathFunction : uint8_t {
  Exp,
  Expm1,
  Log,
  Log1p,
  Pow,
  Tanh,
  Erf,
  Erfc,
  Sin,
  Cos,
  Tan,
  Atan,
  Atan2,
  Fmod,
  // These have no definition, and become a GPU's own instructions. See kernel::NativeFunction.
  NativeExp2,
  NativeDivide
};

std::string_view to_string(MathFunction function);
/// Types are matched as for scalar_op. The node is never folded here.
Expr math_call(MathFunction function, Exprs operands);

/// An expression's text. Parts used more than once are named, so the length is linear.
std::string to_string(const Expr& e);
/// "[2,s0,64]"
std::string to_string(std::span<const Expr> list);

}  // namespace isorun::compiler
