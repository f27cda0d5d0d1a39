#include <algorithm>
#include <cmath>

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::litert {
namespace {

Outputs quantize(NodeContext& node) {
  if (is_float(node.input(0).type)) {
    if (!node.output_info().is_quantized()) user_error("its output has no scale");
    return as_output(node, node.input(0));
  }
  const double factor = static_cast<double>(node.input_affine().scale) / node.output_affine().scale;
  return map_steps(node, [&](const Expr& steps) { return factor == 1 ? steps : Multiplier(factor)(steps); });
}

Outputs dequantize(NodeContext& node) {
  const Tensor& x = node.input(0);
  if (is_float(x.type)) return ops::convert(node.builder, x, node.output_type());
  return ops::dequantize(node.builder, x, quantization_of(node.builder, node.input_info(0)), node.output_type());
}

/// Rounds to one of 2^bits levels, of a range that is moved so that 0 is one of them.
Outputs fake_quantize(NodeContext& node) {
  const Settings& s = node.settings;
  ops::require_type(node.input(0), DType::F32, "the input");
  if (s.count < 2 || s.count > 16 || !(s.low < s.high)) {
    user_error("cannot quantise the range from {} to {} in {} bits", s.low, s.high, s.count);
  }
  const float first = s.has_narrow_range ? 1 : 0;
  const auto last = static_cast<float>((1 << s.count) - 1);
  const float scale = (s.high - s.low) / (last - first);
  const float zero = std::round(std::clamp(first - s.low / scale, first, last));
  return ops::unary(node.builder, node.input(0), [&](const Expr& x) {
    const Expr low = ops::like(x, (first - zero) * scale);
    const Expr above = clamp(x, low, ops::like(x, (last - zero) * scale)) - low;
    return cast(DType::F32, round_away(above * ops::like(x, 1 / scale))) * ops::like(x, scale) + low;
  });
}

Outputs cast_elements(NodeContext& node) {
  if (node.output_info().kind != TensorInfo::Kind::Complex) {
    return ops::convert(node.builder, node.input(0), node.output_type());
  }
  return ops::unary(node.builder, node.input(0),
                    [](const Expr& x) { return cast(DType::U64, bitcast(DType::U32, cast(DType::F32, x))); });
}

Outputs reinterpret_bytes(NodeContext& node) {
  if (node.input(0).type == DType::Bool || node.output_type() == DType::Bool) user_error("cannot reinterpret bool");
  return ops::reinterpret_elements(node.builder, node.input(0), node.output_type());
}

}  // namespace

void add_conversion_operators(Registry& registry) {
  using enum Treatment;
  registry.add("QUANTIZE", Quantized, quantize);
  registry.add("DEQUANTIZE", Quantized, dequantize);
  registry.add("FAKE_QUANT", Stored, fake_quantize);
  registry.add("CAST", Stored, cast_elements);
  registry.add("BITCAST", Stored, reinterpret_bytes);
  // Sparse weights are filled out when the file is read.
  registry.add("DENSIFY", Opaque, [](NodeContext& node) -> Outputs { return node.input(0); });
}

}  // namespace isorun::compiler::import::litert
