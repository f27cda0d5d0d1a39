#include "compiler/ops/normalization.h"

#include <cmath>

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::litert {
namespace {

/// How far each element lies below the greatest of its row, as I32.
Tensor minus_row_max(Builder& b, const ops::Reduction& rows, const Tensor& x) {
  const Tensor row_max = rows.fold(ScalarOp::Max, [&](const Position& p) { return cast(DType::I32, x.at(p)); });
  return b.map(x.shape, [&](const Position& p) { return rows.at(row_max, p) - cast(DType::I32, x.at(p)); });
}

/// The exponential of each of the 256 distances below a row's maximum, as a 32-bit fraction.
Tensor exponentials(const NodeContext& node) {
  constexpr int kWholeBits = 5;
  const double factor = static_cast<double>(node.settings.beta) * node.input_affine().scale;
  const Multiplier scale(std::min<double>(std::ldexp(factor, 31 - kWholeBits), INT32_MAX));
  if (!(factor > 0) || scale.left.as_int() == 0) user_error("beta times the input's scale, {}, is too small", factor);
  const int64_t reach = (((int64_t{1} << kWholeBits) - 1) << (31 - kWholeBits)) >> *scale.left.as_int();
  return tabulate(node.builder, 256, [&](int distance) {
    return distance > reach ? i32(0) : kWord.exp(scale(i32(-distance)), kWholeBits);
  });
}

Tensor softmax_of_bytes(const NodeContext& node, const ops::Reduction& rows) {
  constexpr int kSumWholeBits = 12;
  Builder& b = node.builder;
  const DType type = node.output_type();
  if (!is_integer(type) || bit_width(type) > 16) user_error("the output cannot be {}", to_string(type));
  const Tensor table = exponentials(node);
  const Tensor powers = ops::unary(b, minus_row_max(b, rows, node.input(0)), [&](const Expr& distance) {
    return table.at({cast(DType::Index, cast(DType::U8, distance))});
  });
  const Tensor sums =
      rows.fold(ScalarOp::Add, [&](const Position& p) { return rounding_shift(powers.at(p), i32(kSumWholeBits)); });
  const Tensor zeros = ops::unary(b, sums, [](const Expr& sum) { return ops::count_leading_zeros(sum); });
  const Tensor inverses = ops::binary(b, sums, zeros, [](const Expr& sum, const Expr& count) {
    return kWord.reciprocal_of_successor((sum << count) & INT32_MAX);
  });
  return b.map(powers.shape, [&](const Position& p) {
    const Expr count = kSumWholeBits + 31 - bit_width(type) - rows.at(zeros, p);
    const Expr share = rounding_shift(kWord.multiply(rows.at(inverses, p), powers.at(p)), min(count, 31));
    return stored_of(select(gt(count, 31), i32(0), share), {type, 1, static_cast<int32_t>(lowest_value(type))});
  });
}

/// By curves for exp from -10 to 0, and for 1 / (1 + x) from 0 to 1.
Tensor softmax_of_shorts(const NodeContext& node, const ops::Reduction& rows) {
  constexpr double kSteps = UINT16_MAX;
  Builder& b = node.builder;
  const auto exp = [](double x) { return std::exp(x); };
  const auto inverse = [](double x) { return 1 / (1 + x); };
  const Curve exp_curve(b, 10 / kSteps, INT16_MAX, 2 / kSteps, FunctionRef<double(double)>(exp));
  const Curve inverse_curve(b, 1 / kSteps, INT16_MIN, 2 / kSteps, FunctionRef<double(double)>(inverse));
  const Multiplier scale(node.input_affine().scale * node.settings.beta / (10 / kSteps));
  const Tensor powers = ops::unary(b, minus_row_max(b, rows, node.input(0)),
                                   [&](const Expr& distance) { return exp_curve(scale(-distance) + INT16_MAX); });
  const Tensor sums = rows.fold(ScalarOp::Add, [&](const Position& p) { return powers.at(p); });
  const Tensor zeros = ops::unary(b, sums, [](const Expr& sum) { return ops::count_leading_zeros(sum); });
  const Tensor inverses = ops::binary(b, sums, zeros, [&](const Expr& sum, const Expr& count) {
    return inverse_curve(((((sum << (count - 1)) >> 13) + 1) >> 1) - (3 << 15));
  });
  return b.map(powers.shape, [&](const Position& p) {
    const Expr doubled = (powers.at(p) * rows.at(inverses, p)) >> (30 - rows.at(zeros, p));
    return cast(DType::I16, clamp((doubled + 1) >> 1, 0, INT16_MAX));
  });
}

Outputs softmax(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  if (node.is_quantized()) {
    const ops::Reduction rows(b, x.shape, {-1});
    return bit_width(x.type) == 8 ? softmax_of_bytes(node, rows) : softmax_of_shorts(node, rows);
  }
  ops::require_float(x, "the input");
  const float beta = node.settings.beta;
  return ops::softmax(b, beta == 1 ? x : ops::unary(b, x, [&](const Expr& e) { return e * ops::like(e, beta); }), {-1});
}

Outputs l2_normalize(NodeContext& node) {
  constexpr double kLeastNorm = 1e-6;
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const bool is_quantized = node.is_quantized();
  if (!is_quantized || bit_width(x.type) != 8) ops::require_type(x, DType::F32, "the input");
  const ops::Reduction rows(b, x.shape, {-1});
  const auto value = [&](const Position& p) { return is_quantized ? steps_of(x.at(p), node.input_affine()) : x.at(p); };
  const Tensor squares = rows.fold(ScalarOp::Add, [&](const Position& p) { return value(p) * value(p); });
  if (!is_quantized) {
    return b.map(x.shape, [&](const Position& p) {
      return value(p) / max(sqrt(rows.at(squares, p)), constant(DType::F32, kLeastNorm));
    });
  }
  const Tensor mantissas = ops::unary(b, squares, [](const Expr& sum) { return inverse_root(sum).mantissa; });
  const Tensor exponents = ops::unary(b, squares, [](const Expr& sum) { return inverse_root(sum).exponent(); });
  return b.map(x.shape, [&](const Position& p) {
    // The output has 7 bits after the point, and the kernels for U8 and I8 add them at different stages.
    const int early = x.type == DType::U8 ? 7 : 0;
    const Multiplier to_output(rows.at(mantissas, p), rows.at(exponents, p) + (7 - early));
    return stored_of(to_output(value(p) << early), node.output_affine());
  });
}

Outputs local_response_norm(NodeContext& node) {
  Builder& b = node.builder;
  const Settings& s = node.settings;
  ops::require_rank(node.input(0), 4, "the input");
  const Tensor x = ops::move_axis(b, node.input(0), 3, 1);
  return ops::move_axis(b, ops::local_response_norm(b, x, int64_t{2} * s.count + 1, s.bias, s.alpha, s.beta), 1, 3);
}

}  // namespace

void add_normalization_operators(Registry& registry) {
  using enum Treatment;
  registry.add("SOFTMAX", Quantized, softmax);
  registry.add("LOG_SOFTMAX", Real,
               [](NodeContext& node) -> Outputs { return ops::log_softmax(node.builder, node.input(0), {-1}); });
  registry.add("L2_NORMALIZATION", Quantized, l2_normalize);
  registry.add("LOCAL_RESPONSE_NORMALIZATION", Real, local_response_norm);
}

}  // namespace isorun::compiler::import::litert
