#include "compiler/ops/elementwise.h"

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::ops {
namespace {

void check_broadcast(Builder& b, const Expr& condition, const Shape& first, const Shape& second) {
  b.check(
      condition,
      isorun::format("shapes {} and {} do not broadcast", shape_pattern(first.size()), shape_pattern(second.size())),
      joined(first, second));
}

/// Sizes that are not typically 1 can only broadcast by being equal, whatever their typical values suggest: a mask's
/// length is that of the cache plus that of the new tokens.
bool taken_as_equal(Builder& b, const Expr& x, const Expr& y) {
  return b.assume(eq(x, y), estimate(x) != 1 && estimate(y) != 1);
}

Expr broadcast_sizes(Builder& b, const Expr& x, const Expr& y, const Shape& first, const Shape& second) {
  if (x == y || proves(b, eq(y, 1))) return x;
  if (proves(b, eq(x, 1))) return y;
  if (taken_as_equal(b, x, y)) return simpler(x, y);
  check_broadcast(b, eq(x, y) | eq(x, 1) | eq(y, 1), first, second);
  if (proves(b, ne(y, 1))) return y;
  // Broadcasting again with an operand of an earlier broadcast changes nothing, and must not grow the expression.
  const auto absorbs = [](const Expr& whole, const Expr& part) {
    return whole.is(ScalarOp::Select) && (whole == select(eq(whole.operand(2), 1), part, whole.operand(2)) ||
                                          whole == select(eq(part, 1), whole.operand(1), part));
  };
  if (absorbs(x, y)) return x;
  if (absorbs(y, x)) return y;
  return choose(b, eq(x, 1), y, x);
}

}  // namespace

Shape broadcast_shapes(Builder& b, const Shape& first, const Shape& second) {
  Shape shape = first.size() >= second.size() ? first : second;
  for (size_t k = 1; k <= std::min(first.size(), second.size()); ++k) {
    shape[shape.size() - k] = broadcast_sizes(b, first[first.size() - k], second[second.size() - k], first, second);
  }
  return shape;
}

void require_broadcastable(Builder& b, const Shape& from, const Shape& to) {
  if (from.size() > to.size()) user_error("shape {} does not broadcast to {}", to_string(from), to_string(to));
  for (size_t k = 1; k <= from.size(); ++k) {
    const Expr& size = from[from.size() - k];
    const Expr& full = to[to.size() - k];
    if (proves(b, eq(size, 1)) || taken_as_equal(b, size, full)) continue;
    check_broadcast(b, eq(size, full) | eq(size, 1), from, to);
  }
}

Position broadcast_position(const Builder& b, const Shape& from, const Shape& to, const Position& position) {
  const size_t skipped = to.size() - from.size();
  Position result;
  for (size_t d = 0; d < from.size(); ++d) {
    const bool is_whole = from[d] == to[skipped + d] || proves(b, eq(from[d], to[skipped + d]));
    // A stride of 0 or 1 keeps the position affine.
    result.push_back(position[skipped + d] * (is_whole ? 1 : choose(b, eq(from[d], 1), 0, 1)));
  }
  return result;
}

Tensor broadcast_to(Builder& b, const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  require_broadcastable(b, x.shape, shape);
  return b.map(shape, [&](const Position& p) { return broadcast_at(b, x, shape, p); });
}

Tensor elementwise(Builder& b, const Tensors& operands, FunctionRef<Expr(const Exprs&)> function) {
  Shape shape;
  for (const Tensor& x : operands) shape = broadcast_shapes(b, shape, x.shape);
  return b.map(shape, [&](const Position& p) {
    Exprs elements;
    for (const Tensor& x : operands) elements.push_back(broadcast_at(b, x, shape, p));
    return function(elements);
  });
}

Tensor unary(Builder& b, const Tensor& x, FunctionRef<Expr(const Expr&)> function) {
  return b.map(x.shape, [&](const Position& p) { return function(x.at(p)); });
}

Tensor binary(Builder& b, const Tensor& x, const Tensor& y, FunctionRef<Expr(const Expr&, const Expr&)> function) {
  require_same_type({x, y});
  return elementwise(b, {x, y}, [&](const Exprs& e) { return function(e[0], e[1]); });
}

Tensor unary_widened(Builder& b, const Tensor& x, FunctionRef<Expr(const Expr&)> function) {
  return unary(b, x, [&](const Expr& e) { return cast(x.type, function(widen(e))); });
}

Tensor convert(Builder& b, const Tensor& x, DType type) {
  return x.type == type ? x : unary(b, x, [&](const Expr& e) { return cast(type, e); });
}

Tensor fill(Builder& b, const Shape& shape, const Expr& value) {
  return b.map(shape, [&](const Position&) { return value; });
}

Tensor fold_operands(Builder& b, ScalarOp op, const Tensors& operands, FunctionRef<Expr(const Expr&)> finish) {
  // A device limits how many tensors a kernel may read, and a long kernel is slow to compile.
  constexpr ptrdiff_t kAtOnce = 8;
  Tensor total;
  for (ptrdiff_t first = 0; first < std::ssize(operands); first += kAtOnce) {
    const ptrdiff_t end = std::min(first + kAtOnce, std::ssize(operands));
    Tensors parts(operands.begin() + first, operands.begin() + end);
    if (total.defined()) parts.insert(parts.begin(), total);
    total = elementwise(b, parts, [&](const Exprs& elements) {
      Expr sum = widen(elements[0]);
      for (const Expr& element : std::span(elements).subspan(1)) sum = scalar_op(op, {sum, widen(element)});
      return end == std::ssize(operands) ? finish(sum) : sum;
    });
  }
  return total;
}

void check_divisor(Builder& b, const Tensor& divisor) {
  if (!is_integer(divisor.type)) return;
  const auto judge = [&](const Position& p) { return tensor::Verdict{ne(widen(divisor.at(p)), 0)}; };
  b.check_elements(divisor.shape, judge, "integer division by zero");
}

}  // namespace isorun::compiler::ops
