#include "compiler/ops/generation.h"
#include "base/os/numbers.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs constant_node(NodeContext& node) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (node.has(name)) return make_constant(node.builder, node.stored(name));
  }
  Builder& b = node.builder;
  if (node.has("value_int")) return b.from_elements(DType::I64, {}, {node.integer("value_int")});
  if (node.has("value_float")) return b.from_elements(DType::F32, {}, {constant(DType::F32, node.real("value_float"))});
  if (node.has("value_ints")) {
    const Ints& values = node.integers("value_ints");
    return b.constant(DType::I64, {values.size()}, Bytes::copy_of(std::as_bytes(std::span(values))));
  }
  if (node.has("value_floats")) {
    const std::vector<float> values = node.reals("value_floats");
    return b.constant(DType::F32, {values.size()}, Bytes::copy_of(std::as_bytes(std::span(values))));
  }
  if (node.has("value_string")) return Value(ops::text_constant(b, {}, node.texts("value_string")));
  if (node.has("value_strings")) {
    const std::vector<std::string_view> values = node.texts("value_strings");
    return Value(ops::text_constant(b, {std::ssize(values)}, values));
  }
  user_error("it has no value");
}

Outputs constant_of_shape(NodeContext& node) {
  Builder& b = node.builder;
  const Expr value =
      node.has("value") ? ops::only_element(b, node.tensor("value"), "the value") : constant(DType::F32, 0);
  return ops::fill(b, ops::checked_shape(b, node.read_ints(0)), value);
}

/// PyTorch counts a range in F64. A constant was there a number such as 0.01, which the export rounded to F32, and is
/// taken to be the shortest decimal that rounds to it.
Expr as_the_author_wrote(const Expr& e) {
  if (!e.is_constant() || e.type() != DType::F32) return cast(DType::F64, e);
  const std::string decimal = isorun::format("{}", static_cast<float>(to_double(e.type(), e.bits())));
  double value = 0;
  os::read_number(decimal.data(), decimal.data() + decimal.size(), value);
  return constant(DType::F64, value);
}

Outputs range(NodeContext& node) {
  ops::require_number(node.input(0), "the inputs");
  ops::require_same_type(node.inputs());
  const Exprs bounds{node.scalar(0), node.scalar(1), node.scalar(2)};
  return ops::range(node.builder, bounds[0], bounds[1], bounds[2],
                    [](const Expr& e) { return as_the_author_wrote(e); });
}

Outputs eye_like(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_rank(x, 2, "the input");
  const DType type = node.type("dtype", x.type);
  const Expr diagonal = clamp(node.integer("k", 0), -kMaxExtent, kMaxExtent);
  return node.builder.map(x.shape, [&](const Position& p) {
    return select(eq(p[1] - p[0], diagonal), constant(type, 1), constant(type, 0));
  });
}

Outputs one_hot(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& indices = node.input(0);
  const Tensor& values = node.input(2);
  ops::require_shape(b, values, {2}, "the values");
  return ops::one_hot(b, indices, ops::read_size(b, node.scalar(1)), node.axis("axis", -1, indices.rank() + 1),
                      values.at({0}), values.at({1}), true);
}

Outputs trilu(NodeContext& node) {
  return ops::triangle(node.builder, node.input(0), node.has_input(1) ? node.read_int(1) : 0, node.flag("upper", true));
}

}  // namespace

void add_generation_operators(Registry& registry) {
  registry.add("Constant", 1, constant_node);
  registry.add("ConstantOfShape", 9, constant_of_shape);
  registry.add("Range", 11, range);
  registry.add("EyeLike", 9, eye_like);
  registry.add("OneHot", 9, one_hot);
  registry.add("Trilu", 14, trilu);
}

}  // namespace isorun::compiler::import::onnx
