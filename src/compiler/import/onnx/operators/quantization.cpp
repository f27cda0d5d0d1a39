// Quantisation, and the contractions on quantised operands, of ai.onnx and com.microsoft.
#include "compiler/ops/quantization.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/import/onnx/window_attributes.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// The scale and zero point that follow input 0.
ops::Quantization by_attributes(const NodeContext& node) {
  const auto parameter = [&](const Tensor& given) {
    return ops::along_axis(node.builder, given, node.input(0).shape, node.integer("axis", 1),
                           node.integer("block_size", 0));
  };
  return {parameter(node.input(1)), parameter(node.optional_input(2))};
}

Outputs quantize_linear(NodeContext& node) {
  ops::Quantization how = by_attributes(node);
  how.scale = ops::convert(node.builder, how.scale, node.type("precision", how.scale.type));
  const DType type = node.type("output_dtype", node.has_input(2) ? node.input(2).type : DType::U8);
  return ops::quantize(node.builder, node.input(0), how, type, node.flag("saturate", true));
}

Outputs dequantize_linear(NodeContext& node) {
  const DType type = node.type("output_dtype", node.input(1).type);
  return ops::dequantize(node.builder, node.input(0), by_attributes(node), type);
}

Outputs dynamic_quantize_linear(NodeContext& node) {
  const ops::Quantized result = ops::quantize_dynamically(node.builder, node.input(0));
  return Tensors{result.values, result.how.scale, result.how.zero_point};
}

// Convolution.

Tensor integer_convolution(const NodeContext& node, const Tensor& x, const Tensor& x_zero, const Tensor& weights,
                           const Tensor& weight_zero) {
  Builder& b = node.builder;
  const Tensor input = ops::centered(b, x, ops::along_axis(b, x_zero, x.shape, 1));
  const Tensor kernel = ops::centered(b, weights, ops::along_axis(b, weight_zero, weights.shape, 0));
  return ops::convolve(b, input, kernel, read_window(node, x), node.integer("group", 1));
}

Outputs conv_integer(NodeContext& node) {
  return integer_convolution(node, node.input(0), node.optional_input(2), node.input(1), node.optional_input(3));
}

Outputs qlinear_conv(NodeContext& node) {
  Builder& b = node.builder;
  ops::require_min_rank(node.input(0), 3, "the input");
  const int channels = node.flag("channels_last") ? node.input(0).rank() - 1 : 1;
  const Tensor x = ops::move_axis(b, node.input(0), channels, 1);
  const Tensor products = integer_convolution(node, x, node.input(2), node.input(3), node.input(5));
  const Tensor sums = ops::add_channel_bias(b, products, node.optional_input(8), DType::I32);
  const auto parameter = [&](size_t i) { return ops::along_axis(b, node.input(i), sums.shape, 1); };
  const Tensor y =
      ops::requantize(b, sums, parameter(1), parameter(4), {parameter(6), parameter(7)}, node.input(7).type);
  return ops::move_axis(b, y, 1, channels);
}

// Matrix products.

/// A scale or zero point of the left operand, where a list has an element for each row.
Tensor by_row(Builder& b, const Tensor& parameter, const Tensor& x) {
  return parameter.rank() == 1 ? ops::along_axis(b, parameter, x.shape, -2) : parameter;
}

/// The same for the right operand and its columns.
Tensor by_column(Builder& b, const Tensor& parameter) {
  return parameter.rank() == 1 && parameter.elements().as_int() == 1 ? ops::reshape(b, parameter, {}) : parameter;
}

Tensor integer_product(Builder& b, const Tensor& x, const Tensor& x_zero, const Tensor& y, const Tensor& y_zero) {
  const Tensor left = ops::centered(b, x, by_row(b, x_zero, x));
  return ops::matmul_sums(b, left, ops::centered(b, y, by_column(b, y_zero)));
}

Outputs matmul_integer(NodeContext& node) {
  return integer_product(node.builder, node.input(0), node.optional_input(2), node.input(1), node.optional_input(3));
}

Outputs qlinear_matmul(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor sums = integer_product(b, node.input(0), node.input(2), node.input(3), node.input(5));
  const auto rows = [&](size_t i) { return by_row(b, node.input(i), sums); };
  const Tensor first_scale = rows(1);
  return ops::requantize(b, sums, first_scale, by_column(b, node.input(4)), {rows(6), rows(7)}, node.input(7).type);
}

Outputs matmul_integer_to_float(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor sums = integer_product(b, node.input(0), node.optional_input(4), node.input(1), node.optional_input(5));
  const Tensor reals = ops::rescale(b, sums, by_row(b, node.input(2), sums), by_column(b, node.input(3)));
  return ops::convert(b, ops::add_bias(b, reals, node.optional_input(6)), node.input(2).type);
}

Outputs dynamic_quantize_matmul(NodeContext& node) {
  Builder& b = node.builder;
  const ops::Quantized x = ops::quantize_dynamically(b, node.input(0));
  const Tensor sums = integer_product(b, x.values, x.how.zero_point, node.input(1), node.optional_input(3));
  const Tensor reals = ops::rescale(b, sums, x.how.scale, by_column(b, node.input(2)));
  return ops::convert(b, ops::add_bias(b, reals, node.optional_input(4)), node.input(0).type);
}

Outputs qgemm(NodeContext& node) {
  Builder& b = node.builder;
  const auto operand = [&](size_t i, std::string_view transposed) {
    ops::require_rank(node.input(i), 2, "each operand");
    return node.flag(transposed) ? ops::transpose(b, node.input(i), {1, 0}) : node.input(i);
  };
  const Tensor x = operand(0, "transA");
  const Tensor products = integer_product(b, x, node.input(2), operand(3, "transB"), node.input(5));
  const Tensor sums = ops::add_bias(b, products, node.optional_input(6));
  const Tensor scale =
      ops::unary(b, node.input(1), [&](const Expr& e) { return e * ops::like(e, node.real("alpha", 1)); });
  if (!node.has_input(7)) return ops::rescale(b, sums, scale, node.input(4));
  return ops::requantize(b, sums, scale, node.input(4), {node.input(7), node.input(8)}, node.input(8).type);
}

// Weights of a few bits.

Outputs matmul_n_bits(NodeContext& node) {
  Builder& b = node.builder;
  if (node.flag("weight_prepacked")) user_error("weights that are packed for one kind of GPU are not supported");
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 1, "the input");
  const Expr depth = ops::require_equal(b, node.integer("K"), x.shape.back(), "K and the input's last dimension");
  // ONNX Runtime takes a node that has no weights as a switched-off adapter, and gives zeros.
  if (ops::proves(b, eq(node.input(1).elements(), 0) & ne(depth, 0))) {
    node.values();
    return ops::zeros(b, x.type, ops::replaced(x.shape, x.rank() - 1, node.integer("N")));
  }
  const auto as_rows = [&](const Tensor& flat) {
    if (!flat.defined()) return flat;
    return ops::reshape(b, flat, ops::resolve_shape(b, flat.shape, {node.integer("N"), -1}, false));
  };
  const ops::PackedBlocks weights{as_rows(node.input(1)),  as_rows(node.input(2)),     as_rows(node.optional_input(3)),
                                  node.integer("bits", 4), node.integer("block_size"), node.optional_input(4)};
  // The lower levels allow 16-bit floats, which gain nothing here.
  constexpr int kInt8Level = 4;
  const Tensor sums = ops::matmul_packed(b, ops::reshape(b, x, ops::replaced(x.shape, x.rank() - 1, depth)), weights,
                                         {.may_round_to_int8 = node.integer("accuracy_level", 0) == kInt8Level});
  return ops::convert(b, ops::add_bias(b, sums, node.optional_input(5)), x.type);
}

/// What each code of bitsandbytes' FP4 and NF4 stands for, as a share of its block's greatest magnitude.
std::vector<float> bnb4_levels(int64_t kind) {
  if (kind == 1) {
    return {-1.0f,        -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0.0f,
            0.079580300f, 0.16093020f, 0.24611230f,  0.33791524f,  0.44070983f,  0.56261700f,  0.72295684f,   1.0f};
  }
  if (kind != 0) user_error("quant_type must be 0 or 1, not {}", kind);
  std::vector<float> levels;
  for (const float sign : {1.0f, -1.0f}) {
    for (const float twelfths : {0.0f, 0.0625f, 8.0f, 12.0f, 4.0f, 6.0f, 2.0f, 3.0f})
      levels.push_back(sign * twelfths / 12);
  }
  return levels;
}

Outputs matmul_bnb4(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor& data = node.input(1);
  const Tensor& scales = node.input(2);
  const Shape shape = ops::checked_shape(b, {node.integer("N"), node.integer("K")});
  const int64_t block = node.integer("block_size");
  if (block < 1 || block > INT32_MAX) user_error("a block size of {} is out of range", block);
  ops::require_float(x, "the input");
  ops::require_type(data, DType::U8, "the weights");
  ops::require_shape(b, data, {ceil_div(product(shape), 2)}, "the weights");
  ops::require_shape(b, scales, {ceil_div(product(shape), block)}, "absmax");
  const Tensor levels = ops::table_of(b, DType::F32, bnb4_levels(node.integer("quant_type")));
  const Tensor weights = b.map(shape, [&](const Position& p) {
    const Expr offset = p[0] * shape[1] + p[1];
    // The first of a pair lies in the high bits.
    const Expr code = (data.at({floor_div(offset, 2)}) >> cast(DType::U8, 4 - floor_mod(offset, 2) * 4)) & 15;
    return cast(x.type,
                levels.at({cast(DType::Index, code)}) * cast(DType::F32, scales.at({floor_div(offset, block)})));
  });
  return ops::matmul(b, x, node.flag("transB", true) ? ops::transpose(b, weights, {1, 0}) : weights);
}

/// Gathers first, so that only the chosen rows are ever made real.
Outputs gather_block_quantized(NodeContext& node) {
  Builder& b = node.builder;
  const int rank = node.input(0).rank();
  const int gather_axis = node.axis("gather_axis", 0, rank);
  const int block_axis = node.axis("quantize_axis", 1, rank);
  // A size of 0 makes each row one block.
  const int64_t given_block = node.integer("block_size", 128);
  const int64_t block =
      given_block != 0 ? given_block : ops::fixed(max(node.input(0).shape[block_axis], 1), "a row's size");
  const DType type = node.input(2).type;
  const bool is_packed = node.input(0).type == DType::U8;
  if (block < 1) user_error("a block size of {} is out of range", block);
  if (is_packed && (gather_axis == block_axis || block_axis != rank - 1)) {
    user_error("packed data must be quantised along its last axis, and gathered along another");
  }
  const Tensor& indices = node.input(1);
  // An index out of range gives zeros.
  const auto where_valid = [&](const Tensor& rows) {
    const Expr& extent = node.input(0).shape[gather_axis];
    return b.map(rows.shape, [&](const Position& p) {
      const Expr index = indices.at(ops::sublist(p, gather_axis, gather_axis + indices.rank()));
      return select(ops::is_between(index, -extent, extent - 1), rows.at(p), constant(type, 0));
    });
  };
  const auto gathered = [&](const Tensor& part) {
    if (!part.defined()) return part;
    ops::require_rank(part, rank, "a scale or zero point");
    return ops::gather(b, part, indices, gather_axis, ops::Bounds::Unchecked);
  };
  const Tensor data = gathered(node.input(0));
  if (!is_packed) {
    const auto parameter = [&](const Tensor& given) {
      const Shape& shape = node.input(0).shape;
      if (!given.defined()) return given;
      // One scale may serve all the rows.
      const Shape blocks = ops::replaced(shape, block_axis, ceil_div(shape[block_axis], block));
      const Tensor each = given.elements().as_int() == 1 ? given : ops::broadcast_to(b, given, blocks);
      return gathered(ops::broadcast_to(b, ops::along_axis(b, each, shape, block_axis, block), shape));
    };
    return where_valid(ops::dequantize(b, data, {parameter(node.input(2)), parameter(node.optional_input(3))}, type));
  }
  const ops::PackedBlocks rows{data, gathered(node.input(2)), gathered(node.optional_input(3)), node.integer("bits", 4),
                               block};
  const int last = data.rank() - 1;
  const Expr length = floor_div(data.shape[last] * 8, std::max<int64_t>(rows.bits, 1));
  rows.validate(b, length);
  return where_valid(b.map(ops::replaced(data.shape, last, length),
                           [&](const Position& p) { return cast(type, rows.at(ops::erased(p, last), p[last])); }));
}

}  // namespace

void add_quantization_operators(Registry& registry) {
  registry.add("QuantizeLinear", 10, quantize_linear);
  registry.add("DequantizeLinear", 10, dequantize_linear);
  registry.add("DynamicQuantizeLinear", 11, dynamic_quantize_linear);
  registry.add("ConvInteger", 10, conv_integer);
  registry.add("QLinearConv", 10, qlinear_conv);
  registry.add("MatMulInteger", 10, matmul_integer);
  registry.add("QLinearMatMul", 10, qlinear_matmul);

  registry.add("com.microsoft", "QuantizeLinear", 1, quantize_linear);
  registry.add("com.microsoft", "DequantizeLinear", 1, dequantize_linear);
  registry.add("com.microsoft", "QLinearConv", 1, qlinear_conv);
  registry.add("com.microsoft", "MatMulIntegerToFloat", 1, matmul_integer_to_float);
  registry.add("com.microsoft", "DynamicQuantizeMatMul", 1, dynamic_quantize_matmul);
  registry.add("com.microsoft", "QGemm", 1, qgemm);
  registry.add("com.microsoft", "MatMulNBits", 1, matmul_n_bits);
  registry.add("com.microsoft", "MatMulBnb4", 1, matmul_bnb4);
  registry.add("com.microsoft", "GatherBlockQuantized", 1, gather_block_quantized);
}

}  // namespace isorun::compiler::import::onnx
