#include "compiler/ops/spectral.h"

#include "compiler/ir/math/functions.h"
#include "compiler/ops/fourier.h"

namespace isorun::compiler::ops {

Tensor cosine_window(Builder& b, DType type, const Expr& size, const std::vector<double>& terms, bool periodic) {
  const DType wide = type == DType::F64 ? type : DType::F32;
  const Expr period = max(periodic ? size : size - 1, 1);
  return b.map(checked_shape(b, {size}), [&](const Position& p) {
    Expr sum = constant(wide, terms[0]);
    for (size_t k = 1; k < terms.size(); ++k) {
      sum = sum + constant(wide, terms[k]) * turn(wide, floor_mod(p[0] * k, period), period).real;
    }
    return cast(type, sum);
  });
}

Tensor mel_weights(Builder& b, DType type, const Expr& bands, const Expr& length, const Expr& sample_rate,
                   const Expr& lowest, const Expr& highest) {
  // Mels are proportional to log(1 + hertz / 700). Corners are rounded, so they are found in double precision.
  constexpr int kKnee = 700;
  const Shape shape = checked_shape(b, {floor_div(length, 2) + 1, bands});
  const auto real = [](const Expr& x) { return cast(DType::F64, x); };
  const Tensor corners = b.map({bands + 2}, [&](const Position& p) {
    const Expr low = math::log1p(real(lowest) / kKnee);
    const Expr step = (math::log1p(real(highest) / kKnee) - low) / real(bands + 2);
    const Expr hertz = math::expm1(low + real(p[0]) * step) * kKnee;
    return cast(DType::I32, floor(hertz * real(length + 1) / real(sample_rate)));
  });
  const DType wide = type == DType::F64 ? type : DType::F32;
  return b.map(shape, [&](const Position& p) {
    const Expr bin = cast(wide, p[0]);
    const Expr peak = cast(wide, corners.at({p[1] + 1}));
    const Expr foot = cast(wide, select(lt(bin, peak), corners.at({p[1]}), corners.at({p[1] + 2})));
    return cast(type, select(eq(bin, peak), constant(wide, 1),
                             select(eq(foot, peak), constant(wide, 0), max((bin - foot) / (peak - foot), 0))));
  });
}

}  // namespace isorun::compiler::ops
