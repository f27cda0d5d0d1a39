#include "compiler/import/litert/quantized.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/lookup.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Leaves room to add a zero point.
constexpr int32_t kMostSteps = 1 << 30;

std::pair<float, float> range_of(Activation activation) {
  switch (activation) {
    case Activation::Relu: return {0, kInfinity};
    case Activation::ReluN1To1: return {-1, 1};
    case Activation::Relu6: return {0, 6};
    default: return {-kInfinity, kInfinity};
  }
}

Expr f32(float value) { return constant(DType::F32, value); }

int32_t lowest(DType type) { return static_cast<int32_t>(lowest_value(type)); }

template <typename Element>
Tensor parameter_list(Builder& b, DType type, const std::vector<Element>& values) {
  const bool is_uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  return tabulate(b, is_uniform ? 1 : static_cast<int>(values.size()),
                  [&](int i) { return constant(type, values[i]); });
}

}  // namespace

Expr stored_of(const Expr& steps, const Affine& how, float low, float high) {
  const Expr value = steps + how.zero_point;
  if (how.type == DType::I32) return value;
  const auto bound = [&](float real) { return round_away(f32(real / how.scale)) + how.zero_point; };
  const Expr least = max(bound(low), lowest(how.type));
  const Expr most = min(bound(high), static_cast<int32_t>(highest_value(how.type)));
  return cast(how.type, clamp(value, least, most));
}

Expr stored_of(const Expr& steps, const Affine& how, Activation activation) {
  if (activation == Activation::Tanh) user_error("a fused tanh is not supported for quantised tensors");
  const auto [low, high] = range_of(activation);
  return stored_of(steps, how, low, high);
}

Expr activated(const Expr& x, Activation activation) {
  if (activation == Activation::None) return x;
  if (activation == Activation::Tanh) {
    if (!is_float(x.type())) user_error("a fused tanh needs floats, not {}", to_string(x.type()));
    return math::tanh(x);
  }
  const auto [low, high] = range_of(activation);
  const Expr above = max(x, ops::like(x, low));
  return high == kInfinity ? above : min(above, ops::like(x, high));
}

Expr round_away(const Expr& x) {
  // Adding a whole half would carry the float just below it up to 1.
  const double nearly_half = x.type() == DType::F64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.0F);
  const Expr nudge = select(lt(x, 0), ops::like(x, -nearly_half), ops::like(x, nearly_half));
  return clamp(cast(DType::I32, x + nudge), -kMostSteps, kMostSteps);
}

Tensor tabulate(Builder& b, int count, FunctionRef<Expr(int)> element) {
  const DType type = element(0).type();
  std::vector<std::byte> bytes(static_cast<size_t>(count) * byte_size(type));
  for (int i = 0; i < count; ++i) {
    const Expr value = element(i);
    ISORUN_ASSERT(value.is_constant());
    store_scalar(type, value.bits(), bytes.data() + static_cast<ptrdiff_t>(i) * byte_size(type));
  }
  return b.constant(type, {count}, Bytes(std::move(bytes)));
}

ops::Quantization quantization_of(Builder& b, const TensorInfo& info) {
  if (!info.is_quantized()) user_error("tensor \"{}\" has no scale", info.name);
  const Quantization& how = info.quantization;
  const auto placed = [&](const Tensor& list) { return ops::along_axis(b, list, to_exprs(info.shape), how.axis); };
  return {placed(parameter_list(b, DType::F32, how.scales)), placed(parameter_list(b, info.type, how.zero_points))};
}

Tensor real_input(const NodeContext& node, size_t i) {
  if (!node.is_quantized(i)) return node.input(i);
  return ops::dequantize(node.builder, node.input(i), quantization_of(node.builder, node.input_info(i)), DType::F32);
}

Tensor as_output(const NodeContext& node, const Tensor& real) {
  const TensorInfo& info = node.output_info();
  if (!info.is_quantized() || !is_float(real.type)) return real;
  if (bit_width(info.type) > 32) user_error("cannot quantise to {}", to_string(info.type));
  const ops::Quantization how = quantization_of(node.builder, info);
  return ops::elementwise(node.builder, {real, how.scale, how.zero_point}, [&](const Exprs& e) {
    return stored_of(round_away(cast(DType::F32, e[0]) / e[1]) + cast(DType::I32, e[2]), {info.type});
  });
}

Tensor map_steps(const NodeContext& node, FunctionRef<Expr(const Expr&)> function) {
  return ops::unary(node.builder, node.input(0), [&](const Expr& x) {
    return stored_of(function(steps_of(x, node.input_affine())), node.output_affine());
  });
}

Tensor look_up_steps(const NodeContext& node, FunctionRef<Expr(int32_t)> function) {
  const Affine in = node.input_affine();
  const Affine out = node.output_affine();
  if (bit_width(in.type) != 8) user_error("the input must have 8 bits, and is {}", to_string(in.type));
  const Tensor table = tabulate(node.builder, 256, [&](int byte) {
    return stored_of(function(static_cast<int32_t>(from_int(in.type, byte)) - in.zero_point), out);
  });
  return ops::unary(node.builder, node.input(0),
                    [&](const Expr& x) { return table.at({cast(DType::Index, cast(DType::U8, x))}); });
}

template <typename Real>
Curve::Curve(Builder& b, Real input_scale, int32_t input_zero, Real output_scale, FunctionRef<Real(Real)> function) {
  constexpr int kSegments = 512;
  const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero);
  const Real last = input_scale * static_cast<Real>(INT16_MAX - input_zero);
  const Real step = (last - first) / kSegments;
  const Real per_unit = (UINT16_MAX + 1) / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto scaled = [&](Real x) { return function(x) * per_unit; };
  samples_ = tabulate(b, kSegments + 1, [&](int i) {
    if (i == kSegments) return constant(DType::I16, std::round(scaled(last)));
    // A sample gives way by half of what the line after it misses in its middle.
    const Real start = first + static_cast<Real>(i) * step;
    const Real sample = std::round(scaled(start));
    const Real line = std::round((scaled(first + static_cast<Real>(i + 1) * step) + sample) / 2);
    return constant(DType::I16, sample - std::round((line - std::round(scaled(start + step / 2))) / 2));
  });
}

template Curve::Curve(Builder&, double, int32_t, double, FunctionRef<double(double)>);

Expr Curve::operator()(const Expr& stored) const {
  const Expr segment = cast(DType::Index, (clamp(stored, INT16_MIN, INT16_MAX) >> 7) + 256);
  const Expr base = samples_.at({segment});
  const Expr slope = cast(DType::I32, samples_.at({segment + 1}) - base);
  return cast(DType::I32, base + cast(DType::I16, (slope * (stored & 127) + 64) >> 7));
}

Tensor look_up(const NodeContext& node, FunctionRef<float(float)> function) {
  const Affine in = node.input_affine();
  const Affine out = node.output_affine();
  if (in.type == DType::I16) {
    const Curve curve(node.builder, in.scale, in.zero_point, out.scale, function);
    return ops::unary(node.builder, node.input(0),
                      [&](const Expr& x) { return cast(DType::I16, curve(cast(DType::I32, x))); });
  }
  return look_up_steps(node, [&](int32_t steps) {
    return round_away(f32(function(in.scale * static_cast<float>(steps)) * (1 / out.scale)));
  });
}

}  // namespace isorun::compiler::import::litert
