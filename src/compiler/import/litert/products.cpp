#include "compiler/import/litert/products.h"

#include <algorithm>

#include "compiler/import/litert/quantized.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

/// One constant for each channel. Where all are equal, no table is made.
class PerChannel {
 public:
  PerChannel(Builder& b, const Exprs& values) : first_(values[0]) {
    if (std::ranges::count(values, first_) == std::ssize(values)) return;
    table_ = tabulate(b, static_cast<int>(values.size()), [&](int i) { return values[i]; });
  }

  Expr at(const Position& p) const { return table_.defined() ? table_.at({p.back()}) : first_; }

 private:
  Expr first_;
  Tensor table_;
};

/// The scales of the weights: one, or one for each channel of `sums`.
const std::vector<float>& weight_scales(const NodeContext& node, const Product& product, const Tensor& sums) {
  const std::vector<float>& scales = node.input_info(product.weights).quantization.scales;
  if (scales.size() != 1) ops::require_equal(node.builder, scales.size(), sums.shape.back(), "scales and channels");
  return scales;
}

/// Input `i`, or `x` in its place, less its zero point.
Tensor centered(const NodeContext& node, size_t i, const Tensor& x) {
  Builder& b = node.builder;
  if (bit_width(x.type) <= 8) return ops::centered(b, x, quantization_of(b, node.input_info(i)).zero_point);
  const Affine how = node.input_affine(i);
  return how.zero_point == 0 ? x : ops::unary(b, x, [&](const Expr& e) { return steps_of(e, how); });
}

Tensor with_bias(const NodeContext& node, const Product& product, const Tensor& sums) {
  const Tensor bias = node.optional_input(product.bias);
  if (!bias.defined()) return sums;
  if (is_float(bias.type) != is_float(sums.type)) user_error("the bias cannot be {}", to_string(bias.type));
  const Shape channels = ops::resolve_shape(node.builder, bias.shape, {sums.shape.back()}, false);
  return ops::add_bias(node.builder, sums, ops::reshape(node.builder, bias, channels));
}

Tensor finish_real(const NodeContext& node, const Product& product, const Tensor& sums) {
  return ops::unary(node.builder, with_bias(node, product, sums),
                    [&](const Expr& x) { return cast(node.output_type(), activated(x, node.settings.activation)); });
}

/// Floats as I8, with a scale for each run of the last `sample_rank` dimensions.
ops::Quantized quantize_samples(Builder& b, const Tensor& x, int sample_rank, bool is_asymmetric) {
  ops::require_type(x, DType::F32, "with quantised weights, the input");
  ops::require_min_rank(x, sample_rank, "the input");
  const ops::Reduction over(b, x.shape, ops::axis_range(x.rank() - sample_rank, x.rank()));
  const auto or_one = [](const Expr& span, const Expr& value) {
    return select(gt(span, 0), value, ops::like(span, 1));
  };
  if (!is_asymmetric) {
    const Tensor peak = over.fold(ScalarOp::Max, [&](const Position& p) { return abs(x.at(p)); });
    const Tensor inverse = ops::unary(b, peak, [&](const Expr& e) { return or_one(e, INT8_MAX / e); });
    const auto stored = [](const Expr& e, const Expr& factor) { return stored_of(round_away(e * factor), {}); };
    return {ops::binary(b, x, inverse, stored),
            {ops::unary(b, peak, [&](const Expr& e) { return or_one(e, e / INT8_MAX); })}};
  }
  const Tensor least = over.fold(ScalarOp::Min, [&](const Position& p) { return min(x.at(p), 0); });
  const Tensor most = over.fold(ScalarOp::Max, [&](const Position& p) { return max(x.at(p), 0); });
  const Tensor scale = ops::binary(
      b, least, most, [&](const Expr& low, const Expr& high) { return or_one(high - low, (high - low) / UINT8_MAX); });
  const Tensor zero_point = ops::binary(b, least, scale, [](const Expr& low, const Expr& step) {
    return stored_of(round_away(INT8_MIN - low / step), {});
  });
  const Tensor values = ops::elementwise(b, {x, scale, zero_point}, [](const Exprs& e) {
    return stored_of(round_away(cast(DType::F32, e[2]) + e[0] * (1 / e[1])), {});
  });
  return {values, {scale, zero_point}};
}

Tensor hybrid_product(const NodeContext& node, const Tensor& x, const Product& product, Multiply multiply) {
  Builder& b = node.builder;
  const ops::Quantized input = quantize_samples(b, x, product.sample_rank, product.is_asymmetric);
  Tensor weights = node.input(product.weights);
  // Old converters called symmetric 8-bit weights U8.
  if (weights.type == DType::U8 && node.input_affine(product.weights).zero_point == 0) {
    weights = ops::convert(b, weights, DType::I8);
  } else {
    weights = centered(node, product.weights, weights);
  }
  const Tensor sums = multiply(ops::centered(b, input.values, input.how.zero_point), weights, DType::I32);
  const std::vector<float>& scales = weight_scales(node, product, sums);
  const Tensor channels =
      tabulate(b, static_cast<int>(scales.size()), [&](int i) { return constant(DType::F32, scales[i]); });
  return finish_real(node, product, ops::rescale(b, sums, input.how.scale, channels));
}

/// Gives each of `sums` in steps of the output.
Tensor scale_sums(Builder& b, const Tensor& sums, const std::vector<double>& factors, bool in_f64,
                  FunctionRef<Expr(const Expr&)> finish) {
  if (in_f64) {
    Exprs constants;
    for (const double factor : factors) constants.push_back(constant(DType::F64, factor));
    const PerChannel factor(b, constants);
    return b.map(sums.shape,
                 [&](const Position& p) { return finish(round_away(cast(DType::F64, sums.at(p)) * factor.at(p))); });
  }
  std::array<Exprs, 3> parts;
  bool all_shrink = sums.type == DType::I32;
  for (const double factor : factors) {
    const Multiplier multiplier(factor);
    parts[0].push_back(multiplier.mantissa);
    parts[1].push_back(multiplier.left);
    parts[2].push_back(multiplier.right);
    all_shrink = all_shrink && factor >= 0 && (multiplier.right.as_int() > 0 || multiplier.mantissa.as_int() == 0);
  }
  const PerChannel mantissa(b, parts[0]);
  if (all_shrink) {
    for (Expr& count : parts[2]) count = max(count - 1, 0);
    const PerChannel halvings(b, parts[2]);
    const bool keeps_negatives = finish(i32(-1)) != finish(i32(0));
    return b.map(sums.shape, [&](const Position& p) {
      return finish(shrink(sums.at(p), mantissa.at(p), halvings.at(p), keeps_negatives));
    });
  }
  const PerChannel left(b, parts[1]);
  const PerChannel right(b, parts[2]);
  return b.map(sums.shape, [&](const Position& p) {
    return finish(Multiplier(mantissa.at(p), left.at(p), right.at(p))(sums.at(p)));
  });
}

Tensor integer_product(const NodeContext& node, const Tensor& x, const Product& product, Multiply multiply) {
  const Affine in = node.input_affine(product.input);
  const Affine out = node.output_affine();
  const bool has_short_bias = node.has_input(product.bias) && node.input(product.bias).type == DType::I32;
  const DType type = in.type == DType::I16 && !has_short_bias ? DType::I64 : DType::I32;
  const Tensor weights = centered(node, product.weights, node.input(product.weights));
  const Tensor sums = with_bias(node, product, multiply(centered(node, product.input, x), weights, type));

  std::vector<double> factors;
  for (const float scale : weight_scales(node, product, sums)) {
    const double both = product.rounds_scales ? in.scale * scale : static_cast<double>(in.scale) * scale;
    factors.push_back(both / out.scale);
  }
  return scale_sums(node.builder, sums, factors, product.scales_in_f64,
                    [&](const Expr& steps) { return stored_of(steps, out, node.settings.activation); });
}

}  // namespace

Tensor lower_product(const NodeContext& node, const Tensor& x, const Product& product, Multiply multiply) {
  if (!is_float(x.type)) return integer_product(node, x, product, multiply);
  if (node.is_quantized(product.weights)) return hybrid_product(node, x, product, multiply);
  ops::require_float(node.input(product.weights), "the weights");
  return finish_real(node, product, multiply(x, node.input(product.weights), ops::sum_type(x.type)));
}

Tensor lower_product_of_blocks(const NodeContext& node, const Tensor& x) {
  Builder& b = node.builder;
  const Tensor rounded = rounded_rows(b, x, true);
  const Tensor& weights = node.input(1);
  const Tensor scales = node.block_scales(1);
  const int last = x.rank() - 1;
  const Expr depth = ops::require_equal(b, x.shape[last], weights.shape[1], "the inner sizes");
  // The weights are scaled as they are read, so that they stay small.
  const auto factors = [&](const Position& p, const Position& k) {
    const Position place{p[last], k[0]};
    return Exprs{rounded.at(ops::replaced(p, last, k[0])), cast(DType::F32, weights.at(place)) * scales.at(place)};
  };
  return finish_real(node, {},
                     b.contract(DType::F32, ops::replaced(x.shape, last, weights.shape[0]), {depth}, factors));
}

Tensor rounded_rows(Builder& b, const Tensor& x, bool is_asymmetric) {
  const ops::Quantized rounded = quantize_samples(b, x, 1, is_asymmetric);
  return ops::dequantize(b, rounded.values, rounded.how, DType::F32);
}

}  // namespace isorun::compiler::import::litert
