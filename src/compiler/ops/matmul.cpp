#include "compiler/ops/matmul.h"

#include <cmath>

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

Expr scaled(const Expr& x, double factor) {
  if (is_float(x.type()) || factor == std::trunc(factor)) return x * like(x, factor);
  return cast(x.type(), cast(DType::F64, x) * constant(DType::F64, factor));
}

}  // namespace

DType sum_type(DType type) {
  if (type == DType::Bool) user_error("cannot multiply and add bool");
  return is_float(type) || bit_width(type) >= 32 ? compute_type(type) : DType::I32;
}

Tensor matmul_sums(Builder& b, const Tensor& x, const Tensor& y, std::optional<DType> type) {
  require_min_rank(x, 1, "each operand");
  require_min_rank(y, 1, "each operand");
  const bool has_rows = x.rank() > 1;
  const bool has_columns = y.rank() > 1;
  const Expr& depth = y.shape[has_columns ? y.rank() - 2 : 0];
  b.check(eq(x.shape.back(), depth),
          isorun::format("inner sizes differ: {} x {}", shape_pattern(x.rank()), shape_pattern(y.rank())),
          joined(x.shape, y.shape));

  const Shape x_batch = sublist(x.shape, 0, std::max(x.rank() - 2, 0));
  const Shape y_batch = sublist(y.shape, 0, std::max(y.rank() - 2, 0));
  const Shape batch = broadcast_shapes(b, x_batch, y_batch);
  Shape shape = batch;
  if (has_rows) shape.push_back(x.shape[x.rank() - 2]);
  if (has_columns) shape.push_back(y.shape.back());

  return b.contract(type.value_or(sum_type(x.type)), shape, {simpler(depth, x.shape.back())},
                    [&](const Position& p, const Position& k) {
                      Position left = broadcast_position(b, x_batch, batch, p);
                      Position right = joined(broadcast_position(b, y_batch, batch, p), k);
                      if (has_rows) left.push_back(p[batch.size()]);
                      if (has_columns) right.push_back(p.back());
                      return Exprs{x.at(joined(left, k)), y.at(right)};
                    });
}

Tensor matmul(Builder& b, const Tensor& x, const Tensor& y) {
  require_same_type({x, y});
  return convert(b, matmul_sums(b, x, y), x.type);
}

Tensor add_bias(Builder& b, const Tensor& x, const Tensor& bias) {
  if (!bias.defined()) return x;
  require_broadcastable(b, bias.shape, x.shape);
  return b.map(x.shape, [&](const Position& p) { return x.at(p) + cast(x.type, broadcast_at(b, bias, x.shape, p)); });
}

Tensor gemm(Builder& b, const Tensor& x, const Tensor& y, const Tensor& addend, double alpha, double beta) {
  require_rank(y, 2, "the second operand");
  require_same_type({x, y, addend});
  const Tensor sums = matmul_sums(b, x, y);
  const bool adds = addend.defined() && beta != 0;
  if (adds) require_broadcastable(b, addend.shape, sums.shape);
  return b.map(sums.shape, [&](const Position& p) {
    const Expr sum = scaled(sums.at(p), alpha);
    return cast(x.type, adds ? sum + scaled(cast(sums.type, broadcast_at(b, addend, sums.shape, p)), beta) : sum);
  });
}

}  // namespace isorun::compiler::ops
