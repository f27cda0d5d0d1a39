#include "compiler/import/litert/node_context.h"

#include <algorithm>

#include "compiler/import/litert/graph_lowering.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {

Outputs::Outputs(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) values.push_back({tensor});
}

Affine affine_of(const TensorInfo& info) {
  const Quantization& how = info.quantization;
  if (how.scales.size() != 1 || bit_width(info.type) > 32) {
    user_error("tensor \"{}\" must be quantised with one scale, and is {} with {}", info.name, to_string(info.type),
               how.scales.size());
  }
  return {info.type, how.scales[0], how.zero_points[0]};
}

NodeContext::NodeContext(GraphLowering& lowering, const Subgraph& graph, const Node& node, Values inputs)
    : lowering(lowering),
      builder(lowering.builder),
      settings(node.settings),
      custom_options(node.custom_options),
      graph_(graph),
      node_(node),
      inputs_(std::move(inputs)) {}

const Values& NodeContext::values() const {
  is_read_.assign(inputs_.size(), true);
  return inputs_;
}

Outputs NodeContext::reading_all(FunctionRef<Outputs()> lower) {
  is_read_.assign(inputs_.size(), false);
  Outputs outputs = lower();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!has_input(i) || is_read_[i] || std::ranges::count(input_info(i).shape, 0) != 0) continue;
    user_error("input {} (\"{}\") is more than this operator takes", i, input_info(i).name);
  }
  return outputs;
}

const TensorInfo& NodeContext::input_info(size_t i) const {
  if (!has_input(i)) user_error("input {} is missing", i);
  is_read_[i] = true;
  return graph_.tensors[node_.inputs[i]];
}

const TensorInfo& NodeContext::output_info(size_t i) const {
  if (i >= node_.outputs.size()) user_error("output {} is missing", i);
  return graph_.tensors[node_.outputs[i]];
}

const TensorInfo& NodeContext::intermediate_info(size_t i) const {
  if (i >= node_.intermediates.size()) user_error("intermediate tensor {} is missing", i);
  return graph_.tensors[node_.intermediates[i]];
}

const Tensor& NodeContext::input(size_t i) const {
  const TensorInfo& info = input_info(i);
  if (!inputs_[i].tensor.defined()) user_error("input {} (\"{}\") is a resource, not a tensor", i, info.name);
  return inputs_[i].tensor;
}

Tensors NodeContext::inputs() const {
  Tensors all{input(0)};
  for (size_t i = 1; i < input_count(); ++i) all.push_back(input(i));
  return all;
}

void NodeContext::update_state(size_t i, const Tensor& tensor) const {
  const TensorInfo& info = input_info(i);
  if (std::ranges::count(graph_.inputs, node_.inputs[i]) != 0) return;
  if (!info.is_state) user_error("input {} (\"{}\") must be a variable", i, info.name);
  const Shape shape = ops::resolve_shape(builder, tensor.shape, to_exprs(info.shape), false);
  lowering.variables.write(builder, lowering.variables.of_state(info), ops::reshape(builder, tensor, shape));
}

Tensor NodeContext::block_scales(size_t i) const {
  const Blocks& blocks = input_info(i).blocks.value();
  const TensorInfo& info = graph_.tensors[blocks.scales];
  if (!info.data || !is_float(info.type)) user_error("the scales \"{}\" must be constant floats", info.name);
  ops::require_rank(input(i), 2, "a tensor that is quantised in blocks");
  const Shape& shape = input(i).shape;
  const Tensor listed = builder.constant(info.data, to_exprs(info.shape));
  const Exprs counts{shape[0], ceil_div(shape[1], blocks.size)};
  const Tensor scales = ops::reshape(builder, listed, ops::resolve_shape(builder, listed.shape, counts, false));
  const Tensor spread = ops::along_axis(builder, ops::convert(builder, scales, DType::F32), shape, 1, blocks.size);
  return ops::broadcast_to(builder, spread, shape);
}

bool NodeContext::is_quantized(size_t i) const {
  return input_info(i).is_quantized() && bit_width(input(i).type) <= 16;
}

Exprs NodeContext::read_ints(size_t i) const {
  ops::require_integer(input(i), isorun::format("input {}", i));
  return builder.read_ints(input(i));
}

Exprs NodeContext::read_ints(size_t i, size_t count) const {
  builder.check(eq(input(i).elements(), count), "input {} has {} elements, and needs {}",
                {i, input(i).elements(), count});
  ops::require_integer(input(i), isorun::format("input {}", i));
  return builder.read_ints(ops::reshape(builder, input(i), {count}));
}

Ints NodeContext::fixed_ints(size_t i) const {
  Ints values;
  for (const Expr& value : read_ints(i)) {
    if (!value.is_constant()) user_error("input {} (\"{}\") must be known before the run", i, input_info(i).name);
    values.push_back(*value.as_int());
  }
  return values;
}

int NodeContext::axis(size_t i, int rank) const {
  const Ints values = fixed_ints(i);
  if (values.size() != 1) user_error("input {} must be one axis, and has {} elements", i, values.size());
  return ops::normalize_axis(values[0], rank);
}

Expr NodeContext::scalar(size_t i) const { return ops::only_element(builder, input(i), isorun::format("input {}", i)); }

}  // namespace isorun::compiler::import::litert
