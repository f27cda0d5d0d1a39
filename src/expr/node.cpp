#include "expr/node.h"

#include "base/error.h"

namespace isorun {
namespace {

uint32_t kind_bit(ExprKind kind) { return uint32_t{1} << static_cast<int>(kind); }

Hash hash_of(const ExprNode& node) {
  const uint64_t head =
      static_cast<uint64_t>(node.kind) | static_cast<uint64_t>(node.type) << 8 | static_cast<uint64_t>(node.op) << 16;
  Hash hash = combine(Hash{head, static_cast<uint64_t>(node.number)}, static_cast<uint64_t>(node.hint));
  if (node.kind == ExprKind::Symbol) {
    hash = combine(hash, Hash{static_cast<uint64_t>(node.interval.low), static_cast<uint64_t>(node.interval.high)});
  }
  for (const Expr& operand : node.operands) hash = combine(hash, operand.hash());
  if (!node.coefficients.empty()) hash = combine(hash, hash_bytes(std::as_bytes(std::span(node.coefficients))));
  return hash;
}

}  // namespace

Expr adopt(ExprNode&& node) {
  node.interval = interval_of(node);
  const bool is_leaf = node.kind <= ExprKind::Load;
  if (!is_leaf && node.interval.low == node.interval.high) return int_constant(node.type, node.interval.low);

  node.hash = hash_of(node);
  node.kinds = kind_bit(node.kind);
  node.leaves = is_leaf && node.kind != ExprKind::Constant ? leaf_bit(node.hash) : 0;
  if (node.kind != ExprKind::Axis) {
    for (const Expr& operand : node.operands) {
      node.kinds |= operand.node_->kinds;
      node.leaves |= operand.node_->leaves;
    }
  }
  Expr result;
  result.node_ = new ExprNode(std::move(node));
  return result;
}

const ExprNode& node_of(const Expr& e) {
  ISORUN_ASSERT(e.defined());
  return *e.node_;
}

Expr::Expr(const Expr& other) : node_(other.node_) {
  if (node_ != nullptr) std::atomic_ref(node_->references).fetch_add(1, std::memory_order_relaxed);
}

Expr::~Expr() {
  if (node_ != nullptr && std::atomic_ref(node_->references).fetch_sub(1, std::memory_order_acq_rel) == 1) delete node_;
}

ExprKind Expr::kind() const { return node_of(*this).kind; }
DType Expr::type() const { return node_of(*this).type; }
const Exprs& Expr::operands() const { return node_of(*this).operands; }
const Hash& Expr::hash() const { return node_of(*this).hash; }
Interval Expr::interval() const { return node_of(*this).interval; }
Bits Expr::bits() const { return static_cast<Bits>(node_of(*this).number); }
int64_t Expr::id() const { return node_of(*this).number; }
ScalarOp Expr::op() const { return node_of(*this).op; }
bool Expr::is(ScalarOp op) const { return kind() == ExprKind::Scalar && node_->op == op; }
int64_t Expr::offset() const { return node_of(*this).number; }
const std::vector<int64_t>& Expr::coefficients() const { return node_of(*this).coefficients; }
int64_t Expr::hint() const { return node_of(*this).hint; }
bool Expr::contains(ExprKind kind) const { return (node_of(*this).kinds & kind_bit(kind)) != 0; }

bool Expr::is_host_value() const {
  return !contains(ExprKind::Axis) && !contains(ExprKind::Variable) && !contains(ExprKind::Load);
}

std::optional<int64_t> Expr::as_int() const {
  if (!is_constant() || is_float(type())) return std::nullopt;
  return node_->number;
}

bool Expr::operator==(const Expr& other) const {
  return node_ == other.node_ || (defined() && other.defined() && node_->hash == other.node_->hash);
}

Expr Expr::index_constant(int64_t value) { return constant_bits(DType::Index, static_cast<Bits>(value)); }

Expr constant_bits(DType type, Bits bits) { return adopt({.type = type, .number = static_cast<int64_t>(bits)}); }
Expr constant(DType type, double value) { return constant_bits(type, from_double(type, value)); }
Expr int_constant(DType type, int64_t value) { return constant_bits(type, from_int(type, value)); }
Expr boolean(bool value) { return constant_bits(DType::Bool, value ? 1 : 0); }

Expr symbol(int64_t id, Interval range, int64_t hint) {
  return adopt({.kind = ExprKind::Symbol, .number = id, .hint = hint, .interval = range});
}

Expr axis(int64_t id, const Expr& extent) {
  ISORUN_ASSERT(extent.type() == DType::Index);
  if (extent.as_int() == 1) return 0;
  return adopt({.kind = ExprKind::Axis, .number = id, .operands = {extent}});
}

Expr variable(int64_t id, DType type) { return adopt({.kind = ExprKind::Variable, .type = type, .number = id}); }

Expr load(int64_t id, DType type, std::span<const Expr> position, const Expr& predicate) {
  ISORUN_ASSERT(predicate.type() == DType::Bool);
  if (predicate.is_false()) return constant_bits(type, 0);
  Exprs operands{predicate};
  for (const Expr& coordinate : position) {
    ISORUN_ASSERT(coordinate.type() == DType::Index);
    operands.push_back(coordinate);
  }
  return adopt({.kind = ExprKind::Load, .type = type, .number = id, .operands = std::move(operands)});
}

}  // namespace isorun
