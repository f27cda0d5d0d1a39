#include "compiler/host/host_code.h"

#include "base/error.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/plan.h"

namespace isorun::compiler::host {
namespace {

DType stored_type(DType type) { return type == DType::Index ? DType::I64 : type; }

}  // namespace

int32_t HostCode::new_scalar(Bits initial) {
  function_.scalars.push_back(initial);
  return static_cast<int32_t>(function_.scalars.size()) - 1;
}

int32_t HostCode::register_of(const Expr& symbol) {
  const auto [place, is_new] = registers_.try_emplace(symbol);
  if (is_new) place->second = new_scalar(symbol.is_constant() ? symbol.bits() : 0);
  return place->second;
}

int32_t HostCode::scalar(const Expr& value) { return lower(math::expand_math(value)); }

Expr HostCode::coarsened(const Expr& size) {
  // Below the ids of a launch's round and of a group's size parameters.
  constexpr int64_t kFirstId = -(int64_t{1} << 32);
  const Expr name =
      coarsened_.try_emplace(size, symbol(kFirstId - std::ssize(coarsened_), {.low = 0}, estimate(size))).first->second;
  if (registers_.contains(name)) return name;
  const int32_t exact = scalar(size);
  add(module::HostOp::Coarsen, {register_of(name), exact});
  computed_.push_back(name);
  return name;
}

size_t HostCode::add(module::HostOp op, std::vector<int32_t> operands, DType type) {
  code_->push_back({.op = op, .type = type, .a = std::move(operands)});
  return code_->size() - 1;
}

void HostCode::conditionally(FunctionRef<void()> write) {
  const size_t known = computed_.size();
  write();
  for (const Expr& e : std::span(computed_).subspan(known)) registers_.erase(e);
  computed_.resize(known);
}

void HostCode::count(const Expr& counter, const Expr& limit, FunctionRef<void()> write) {
  using module::HostOp;
  const int32_t end = scalar(limit);
  const int32_t next = register_of(counter);
  add(HostOp::Move, {next, scalar(0)});
  conditionally([&] {
    const int32_t start = here();
    const size_t to_end = add(HostOp::JumpUnless, {0, apply(ScalarOp::Lt, DType::Bool, DType::I64, {next, end})});
    write();
    add(HostOp::Move, {next, scalar(counter + 1)});
    add(HostOp::Jump, {start});
    land(to_end);
  });
}

int32_t HostCode::lower(const Expr& e) {
  if (e.is_constant()) return register_of(e);
  if (const auto found = registers_.find(e); found != registers_.end()) return found->second;
  const int32_t result = compute(e);
  computed_.push_back(e);
  return registers_[e] = result;
}

int32_t HostCode::compute(const Expr& e) {
  switch (e.kind()) {
    case ExprKind::Scalar: {
      std::vector<int32_t> operands;
      for (const Expr& operand : e.operands()) operands.push_back(lower(operand));
      const DType type = stored_type(e.type());
      if (e.op() == ScalarOp::Cast && type == stored_type(operand_type(e))) return operands[0];
      return apply(e.op(), type, stored_type(operand_type(e)), std::move(operands));
    }
    case ExprKind::Sum:
    case ExprKind::Product: {
      const bool is_sum = e.kind() == ExprKind::Sum;
      int32_t result = is_sum && e.offset() != 0 ? lower(e.offset()) : -1;
      for (size_t i = 0; i < e.operands().size(); ++i) {
        int32_t term = lower(e.operand(i));
        if (is_sum && e.coefficients()[i] != 1) term = apply_to_index(ScalarOp::Mul, term, lower(e.coefficients()[i]));
        result = result < 0 ? term : apply_to_index(is_sum ? ScalarOp::Add : ScalarOp::Mul, result, term);
      }
      return result;
    }
    case ExprKind::FloorDiv:
    case ExprKind::FloorMod: return divide(e);
    default:
      if (e == schedule::thread_count()) {
        const int32_t count = new_scalar();
        add(module::HostOp::Threads, {count});
        return count;
      }
      if (!e.is_defined_symbol()) internal_error("the host program has no value for {}", to_string(e));
      return define(e);
  }
}

/// Definitions may rest on one another in a chain that is too long for the stack, so the oldest are computed first.
int32_t HostCode::define(const Expr& symbol) {
  for (Exprs pending = {symbol};;) {
    const size_t waiting = pending.size();
    const Expr last = pending.back();
    for (const Expr& part : collect(last.definition(), ExprKind::Symbol)) {
      if (part.is_defined_symbol() && !registers_.contains(part)) pending.push_back(part);
    }
    if (pending.size() > waiting) continue;
    const int32_t result = scalar(last.definition());
    pending.pop_back();
    if (pending.empty()) return result;
    if (registers_.emplace(last, result).second) computed_.push_back(last);
  }
}

int32_t HostCode::divide(const Expr& e) {
  const bool wants_quotient = e.kind() == ExprKind::FloorDiv;
  const int32_t a = lower(e.operand(0));
  const int32_t b = lower(e.operand(1));
  if (e.operand(0).interval().low >= 0 && e.operand(1).interval().low >= 0) {
    return apply_to_index(wants_quotient ? ScalarOp::Div : ScalarOp::Rem, a, b);
  }
  const Expr top = variable(a, DType::I64);
  const Expr bottom = variable(b, DType::I64);
  registers_[top] = a;
  registers_[bottom] = b;
  int32_t result = 0;
  conditionally([&] { result = lower(wants_quotient ? floor_div(top, bottom) : floor_mod(top, bottom)); });
  return result;
}

int32_t HostCode::apply(ScalarOp op, DType type, DType operand_type, std::vector<int32_t> operands) {
  const int32_t result = new_scalar();
  operands.insert(operands.begin(), result);
  code_->push_back({module::HostOp::Scalar, op, type, operand_type, std::move(operands)});
  return result;
}

int32_t HostCode::apply_to_index(ScalarOp op, int32_t a, int32_t b) {
  return apply(op, DType::I64, DType::I64, {a, b});
}

}  // namespace isorun::compiler::host
