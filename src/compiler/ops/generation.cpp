#include "compiler/ops/generation.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

Expr range_length(Builder& b, const Expr& start, const Expr& limit, const Expr& step) {
  if (is_float(start.type())) {
    const Expr steps = math::ceil((widen(limit) - widen(start)) / widen(step));
    return read_size(b, select(eq(step, 0), like(steps, 0), steps));
  }
  const bool on_host = start.is_host_value() && limit.is_host_value() && step.is_constant();
  const DType type = on_host ? DType::Index : DType::I64;
  const Expr distance = cast(type, limit) - cast(type, start);
  if (!on_host) return read_size(b, -floor_div(-distance, cast(type, step)));
  const int64_t stride = *step.as_int();
  const Expr ahead = stride > 0 ? distance : -distance;
  const Expr length = ceil_div(likely(b, ge(ahead, 0)) ? ahead : max(ahead, 0), abs(Expr(stride)));
  return checked_size(b, length, "a range has {} elements", {length});
}

}  // namespace

Tensor range(Builder& b, const Expr& start, const Expr& limit, const Expr& step,
             FunctionRef<Expr(const Expr&)> for_counting) {
  b.check_elements({}, [&](const Position&) { return tensor::Verdict{ne(step, 0)}; }, "the step must not be 0");
  const auto counted = [&](const Expr& e) { return for_counting && is_float(e.type()) ? for_counting(e) : e; };
  return b.map({range_length(b, counted(start), counted(limit), counted(step))}, [&](const Position& p) {
    return cast(start.type(), widen(start) + cast(compute_type(start.type()), p[0]) * widen(step));
  });
}

Tensor one_hot(Builder& b, const Tensor& indices, const Expr& depth, int axis, const Expr& off, const Expr& on,
               bool wrap_negative) {
  const DType type = indices.type == DType::I32 ? DType::I32 : DType::I64;
  return b.map(inserted(indices.shape, axis, depth), [&](const Position& p) {
    const Expr index = cast(type, indices.at(erased(p, axis)));
    const Expr from_end = wrap_negative ? eq(index, cast(type, p[axis] - depth)) : boolean(false);
    return select(eq(index, cast(type, p[axis])) | from_end, on, off);
  });
}

Tensor triangle(Builder& b, const Tensor& x, const Expr& diagonal, bool upper) {
  require_min_rank(x, 2, "the input");
  const int row = x.rank() - 2;
  const Expr limit = clamp(diagonal, -INT32_MAX, INT32_MAX);
  return b.map(x.shape, [&](const Position& p) {
    const Expr offset = p[row + 1] - p[row];
    return x.at(p, upper ? ge(offset, limit) : le(offset, limit));
  });
}

}  // namespace isorun::compiler::ops
