#include "compiler/ops/determinant.h"

#include "compiler/ops/elementwise.h"
#include "compiler/ops/factorization.h"

namespace isorun::compiler::ops {

Tensor determinant(Builder& b, const Tensor& x) {
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  const Expr size = require_equal(b, x.shape[x.rank() - 2], x.shape.back(), "the numbers of rows and columns");
  const LuFactors factors = factor_lu(b, widen(b, x));
  const Tensor products =
      b.reduce(ScalarOp::Mul, sublist(x.shape, 0, x.rank() - 2), {size}, [&](const Position& p, const Position& k) {
        const Expr pivot = factors.matrices.at(joined(p, {k[0], k[0]}));
        return select(eq(factors.pivots.at(joined(p, k)), cast(DType::I32, k[0])), pivot, -pivot);
      });
  return convert(b, products, x.type);
}

}  // namespace isorun::compiler::ops
