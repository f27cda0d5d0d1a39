#include "compiler/ops/complex.h"

namespace isorun::compiler::ops {

Complex complex_product(const Complex& x, const Complex& y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

Expr pack_complex(DType holder, const Complex& parts) {
  const auto bits = [&](const Expr& part) { return cast(holder, bitcast(DType::U32, cast(DType::F32, part))); };
  return bits(parts.real) | (bits(parts.imaginary) << 32);
}

Complex unpack_complex(const Expr& element) {
  return {bitcast(DType::F32, cast(DType::U32, element)), bitcast(DType::F32, cast(DType::U32, element >> 32))};
}

}  // namespace isorun::compiler::ops
