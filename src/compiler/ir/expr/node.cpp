#include "compiler/ir/expr/node.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/work.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

constexpr uint32_t kind_bit(ExprKind kind) { return uint32_t{1} << static_cast<int>(kind); }

/// What only a kernel knows.
constexpr uint32_t kDeviceKinds = kind_bit(ExprKind::Axis) | kind_bit(ExprKind::Variable) | kind_bit(ExprKind::Load);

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

std::optional<Bits> typical_of(const ExprNode& node) {
  if ((node.kinds & kDeviceKinds) != 0 || node.kind == ExprKind::Math) return std::nullopt;
  if (node.kind == ExprKind::Symbol) return static_cast<Bits>(node.hint);
  Bits result = node.kind == ExprKind::Product ? 1 : static_cast<Bits>(node.number);
  std::array<Bits, 3> first{};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<Bits>& operand = node_of(node.operands[i]).typical;
    if (!operand) return std::nullopt;
    if (node.kind == ExprKind::Sum) result += *operand * static_cast<Bits>(node.coefficients[i]);
    if (node.kind == ExprKind::Product) result *= *operand;
    if (i < first.size()) first[i] = *operand;
  }
  const auto [a, b, c] = first;
  if (node.kind == ExprKind::Scalar) return apply(node.op, node.type, node.operands.back().type(), a, b, c);
  if (node.kind != ExprKind::FloorDiv && node.kind != ExprKind::FloorMod) return result;
  if (b == 0) return 0;
  const auto quotient = static_cast<Bits>(floor_quotient(static_cast<int64_t>(a), static_cast<int64_t>(b)));
  return node.kind == ExprKind::FloorDiv ? quotient : a - b * quotient;
}

/// Polynomials are limited by their terms and degree alone, so that sizes still cancel when their parts are large.
bool is_too_large(const ExprNode& node) {
  constexpr size_t kMostTerms = 24;
  constexpr size_t kMostFactors = 12;
  constexpr int32_t kMostTreeSize = 64;
  if (node.kind == ExprKind::Sum) return node.operands.size() > kMostTerms;
  if (node.kind == ExprKind::Product) return node.operands.size() > kMostFactors;
  if (node.tree_size <= kMostTreeSize) return false;
  // Comparisons and casts of sizes stay in sight. They cannot be chained without a node that does not.
  return node.type == DType::Index || node.operands.back().type() != DType::Index;
}

/// Definitions form chains as long as a model is deep, so each is freed after the one that held it, not inside it.
void destroy(const ExprNode* node) {
  thread_local std::vector<const ExprNode*>* postponed = nullptr;
  if (node->kind != ExprKind::Symbol || node->operands.empty()) return delete node;
  if (postponed != nullptr) return postponed->push_back(node);
  std::vector<const ExprNode*> pending = {node};
  postponed = &pending;
  while (!pending.empty()) {
    const ExprNode* last = pending.back();
    pending.pop_back();
    delete last;
  }
  postponed = nullptr;
}

}  // namespace

Expr adopt(ExprNode&& node) {
  count_work(1 + node.operands.size());
  node.interval = interval_of(node);
  const bool is_leaf = node.kind == ExprKind::Constant || node.kind == ExprKind::Symbol ||
                       node.kind == ExprKind::Axis || node.kind == ExprKind::Variable || node.kind == ExprKind::Load;
  if (!is_leaf && node.interval.low == node.interval.high) return int_constant(node.type, node.interval.low);

  node.hash = hash_of(node);
  node.kinds = kind_bit(node.kind);
  node.leaves = is_leaf && node.kind != ExprKind::Constant ? leaf_bit(node.hash) : 0;
  if (!hides_operands(node.kind)) {
    constexpr int32_t kMostCounted = (1 << 30) - 1;
    for (const Expr& operand : node.operands) {
      node.kinds |= operand.node_->kinds;
      node.leaves |= operand.node_->leaves;
    }
    const bool is_host_value = (node.kinds & kDeviceKinds) == 0;
    for (const Expr& operand : node.operands) {
      const int32_t size = is_host_value || !operand.is_host_value() ? operand.tree_size() : 1;
      node.tree_size = std::min(node.tree_size + size, kMostCounted);
    }
  }
  node.typical = typical_of(node);
  Expr result;
  result.node_ = new ExprNode(std::move(node));
  return is_too_large(*result.node_) && result.is_host_value() ? name_host_value(result) : result;
}

Expr name_host_value(const Expr& value) {
  int64_t newest = 0;
  for (const Expr& symbol : collect(value, ExprKind::Symbol)) {
    if (symbol.id() < 0) return value;
    newest = std::max(newest, symbol.id());
  }
  // A function of constants alone is folded once it is expanded, which a name would prevent.
  if (!value.contains(ExprKind::Symbol)) return value;
  return adopt({.kind = ExprKind::Symbol,
                .type = value.type(),
                .number = newest,
                .operands = {value},
                .hint = static_cast<int64_t>(typical_bits(value)),
                .interval = value.interval()});
}

const ExprNode& node_of(const Expr& e) {
  ISORUN_ASSERT(e.defined());
  return *e.node_;
}

Expr::Expr(const Expr& other) : node_(other.node_) {
  if (node_ != nullptr) std::atomic_ref(node_->references).fetch_add(1, std::memory_order_relaxed);
}

Expr::~Expr() {
  if (node_ != nullptr && std::atomic_ref(node_->references).fetch_sub(1, std::memory_order_acq_rel) == 1)
    destroy(node_);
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
int32_t Expr::tree_size() const { return node_of(*this).tree_size; }
bool Expr::contains(ExprKind kind) const { return (node_of(*this).kinds & kind_bit(kind)) != 0; }

bool Expr::is_host_value() const { return (node_of(*this).kinds & kDeviceKinds) == 0; }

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

}  // namespace isorun::compiler
