// Element by element, of one operand. Tables of quantised results are made with the C library, as LiteRT's are.
#include "compiler/ops/activation.h"

#include <cmath>
#include <numbers>

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/lookup.h"

namespace isorun::compiler::import::litert {
namespace {

using Unary = FunctionRef<Expr(const Expr&)>;

Tensor on_numbers(const NodeContext& node, Unary function) {
  ops::require_number(node.input(0), "the input");
  return ops::unary_widened(node.builder, node.input(0), function);
}

Tensor on_reals(const NodeContext& node, const Tensor& x, Unary function) {
  ops::require_float(x, "the input");
  return ops::unary_widened(node.builder, x, function);
}

template <Expr (*kFunction)(const Expr&)>
Outputs real(NodeContext& node) {
  return on_reals(node, node.input(0), [](const Expr& x) { return kFunction(x); });
}

template <Expr (*kFunction)(const Expr&)>
Outputs numeric(NodeContext& node) {
  return on_numbers(node, [](const Expr& x) { return kFunction(x); });
}

/// By a table of `sample` for quantised inputs.
Tensor tabled(const NodeContext& node, Unary function, FunctionRef<float(float)> sample) {
  return node.is_quantized() ? look_up(node, sample) : on_reals(node, node.input(0), function);
}

/// LiteRT's 16-bit kernels of these use a table that follows no formula, so F32 stands in for it.
Tensor tabled_for_bytes(const NodeContext& node, Unary function, FunctionRef<float(float)> sample) {
  if (node.input(0).type != DType::I16) return tabled(node, function, sample);
  return as_output(node, on_reals(node, real_input(node, 0), function));
}

Multiplier to_output(const NodeContext& node) {
  return Multiplier(node.input_affine().scale / node.output_affine().scale);
}

Tensor bounded(const NodeContext& node, float low, float high) {
  if (!node.is_quantized()) {
    return on_numbers(node, [&](const Expr& x) {
      const Expr above = max(x, ops::like(x, low));
      return std::isinf(high) ? above : min(above, ops::like(x, high));
    });
  }
  return ops::unary(node.builder, node.input(0), [&](const Expr& x) {
    return stored_of(to_output(node)(steps_of(x, node.input_affine())), node.output_affine(), low, high);
  });
}

Outputs leaky_relu(NodeContext& node) {
  const float alpha = node.settings.alpha;
  if (!node.is_quantized())
    return on_numbers(node, [&](const Expr& x) { return ops::leaky_relu(x, ops::like(x, alpha)); });
  const Multiplier slope(node.input_affine().scale * std::abs(alpha) / node.output_affine().scale);
  return map_steps(
      node, [&](const Expr& x) { return select(ge(x, 0), to_output(node)(x), alpha < 0 ? -slope(x) : slope(x)); });
}

/// In 16-bit fractions: the input times a gate that rises from 0 at -3 to 1 at 3.
Outputs hard_swish(NodeContext& node) {
  if (!node.is_quantized() || node.input(0).type == DType::I16) {
    return as_output(node, on_reals(node, real_input(node, 0), [](const Expr& x) { return ops::hard_swish(x); }));
  }
  constexpr FixedPoint kHalf(16);
  const float fine_scale = node.input_affine().scale / 128;
  const Multiplier to_steps(fine_scale / node.output_affine().scale);
  const Multiplier to_gate(fine_scale / (3.0F / 32768));
  if (to_steps.left.as_int() != 0) user_error("the output's scale is too small for the input's");
  const int left = static_cast<int>(std::min<int64_t>(*to_gate.left.as_int(), 16));
  return map_steps(node, [&](const Expr& x) {
    const Expr fine = x << 7;
    Expr gate = kHalf.multiply(left > 1 ? kHalf.saturating_shift(fine, left - 1) : fine, to_gate.short_mantissa());
    gate = left > 0 ? kHalf.saturating_shift(gate, 1) : rounding_shift(gate, to_gate.right);
    const Expr gated = ((gate + 32768) >> 1) * kHalf.multiply(fine, to_steps.short_mantissa()) / 32768;
    return rounding_shift(gated, to_steps.right);
  });
}

Outputs logistic(NodeContext& node) {
  return tabled_for_bytes(
      node, [](const Expr& x) { return math::sigmoid(x); }, [](float x) { return 1 / (1 + std::exp(-x)); });
}

Outputs tanh(NodeContext& node) {
  return tabled_for_bytes(node, [](const Expr& x) { return math::tanh(x); }, [](float x) { return std::tanh(x); });
}

Outputs elu(NodeContext& node) {
  return tabled(node, [](const Expr& x) { return ops::elu(x, 1); }, [](float x) { return x < 0 ? std::expm1(x) : x; });
}

Outputs gelu(NodeContext& node) {
  if (!node.settings.is_approximate) {
    constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;
    return tabled(
        node, [](const Expr& x) { return ops::gelu(x); },
        [](float x) { return 0.5F * x * std::erfc(x * -kRootOfHalf); });
  }
  constexpr auto kSlope = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return tabled(
      node, [](const Expr& x) { return ops::gelu_tanh(x); },
      [](float x) { return 0.5F * x * (1 + std::tanh(kSlope * (x + 0.044715F * x * x * x))); });
}

Outputs exp(NodeContext& node) {
  return tabled(node, [](const Expr& x) { return math::exp(x); }, [](float x) { return std::exp(x); });
}

Outputs log(NodeContext& node) {
  const auto sample = [&](float x) {
    const Affine out = node.output_affine();
    return x > 0 ? std::log(x)
                 : out.scale * static_cast<float>(to_double(out.type, lowest_value(out.type)) - out.zero_point);
  };
  return tabled(node, [](const Expr& x) { return math::log(x); }, sample);
}

Outputs rsqrt(NodeContext& node) {
  if (!node.is_quantized() || node.input(0).type == DType::I16) {
    const auto sample = [&](float x) { return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * node.output_affine().scale; };
    return tabled(node, [](const Expr& x) { return 1 / sqrt(x); }, sample);
  }
  constexpr int kFractionBits = 20;
  const Multiplier scale(1.0 / (std::sqrt(node.input_affine().scale) * node.output_affine().scale));
  return look_up_steps(node, [&](int32_t steps) {
    if (steps <= 0) return i32(UINT8_MAX);
    const Multiplier root = inverse_root(i32(steps));
    const Expr fine = Multiplier(root.mantissa, root.exponent() + kFractionBits)(i32(1));
    return Multiplier(scale.mantissa, max(scale.exponent() - kFractionBits, -31))(fine);
  });
}

/// LiteRT truncates a quantised root.
Outputs square_root(NodeContext& node) {
  if (!node.is_quantized()) return real<sqrt>(node);
  return map_steps(node, [&](const Expr& x) {
    const Expr root = sqrt(cast(DType::F32, x) * constant(DType::F32, node.input_affine().scale));
    return cast(DType::I32, min(root / ops::like(root, node.output_affine().scale), UINT16_MAX));
  });
}

Outputs absolute(NodeContext& node) {
  if (!node.is_quantized()) return numeric<abs>(node);
  return map_steps(node, [&](const Expr& x) { return to_output(node)(abs(x)); });
}

Expr negated(const Expr& x) { return -x; }
Expr squared(const Expr& x) { return x * x; }

Outputs logical_not(NodeContext& node) {
  ops::require_type(node.input(0), DType::Bool, "the input");
  return ops::unary(node.builder, node.input(0), [](const Expr& x) { return !x; });
}

/// How many of the boundaries each element has reached.
Outputs bucketize(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_number(x, "the input");
  const Tensor boundaries = ops::table_of(node.builder, DType::F32, node.settings.boundaries);
  const DType type = x.type == DType::F64 ? DType::F64 : DType::F32;
  return node.builder.reduce(ScalarOp::Add, x.shape, boundaries.shape, [&](const Position& p, const Position& k) {
    return cast(DType::I32, !lt(cast(type, x.at(p)), cast(type, boundaries.at(k))));
  });
}

}  // namespace

void add_activation_operators(Registry& registry) {
  using enum Treatment;
  registry.add("RELU", Quantized, [](NodeContext& node) -> Outputs { return bounded(node, 0, INFINITY); });
  registry.add("RELU6", Quantized, [](NodeContext& node) -> Outputs { return bounded(node, 0, 6); });
  registry.add("RELU_N1_TO_1", Quantized, [](NodeContext& node) -> Outputs { return bounded(node, -1, 1); });
  registry.add("RELU_0_TO_1", Quantized, [](NodeContext& node) -> Outputs { return bounded(node, 0, 1); });
  registry.add("LEAKY_RELU", Quantized, leaky_relu);
  registry.add("HARD_SWISH", Quantized, hard_swish);
  registry.add("LOGISTIC", Quantized, logistic);
  registry.add("TANH", Quantized, tanh);
  registry.add("ELU", Quantized, elu);
  registry.add("GELU", Quantized, gelu);
  registry.add("EXP", Quantized, exp);
  registry.add("LOG", Quantized, log);
  registry.add("RSQRT", Quantized, rsqrt);
  registry.add("SQRT", Quantized, square_root);
  registry.add("ABS", Quantized, absolute);
  registry.add("SIN", Real, real<math::sin>);
  registry.add("COS", Real, real<math::cos>);
  registry.add("FLOOR", Real, real<floor>);
  registry.add("CEIL", Real, real<math::ceil>);
  registry.add("ROUND", Real, real<round_even>);
  registry.add("NEG", Real, numeric<negated>);
  registry.add("SQUARE", Real, numeric<squared>);
  registry.add("SIGN", Real, numeric<ops::sign>);
  registry.add("LOGICAL_NOT", Stored, logical_not);
  registry.add("BUCKETIZE", Stored, bucketize);
}

}  // namespace isorun::compiler::import::litert
