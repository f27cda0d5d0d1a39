#include "compiler/import/onnx/registry.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs cast_to(NodeContext& node, DType type) {
  using ops::Rounding;
  const auto* text = std::get_if<Text>(&node.value(0));
  const Tensor x = text ? ops::text_to_numbers(node.builder, *text, type) : node.input(0);
  if (x.type == type) return x;
  const bool saturates = node.flag("saturate", true);
  return ops::unary(node.builder, x, [&](const Expr& e) {
    if (type == DType::F8E8M0) {
      const auto rounding = node.choice<Rounding>(
          "round_mode", {{"up", Rounding::Up}, {"down", Rounding::Down}, {"nearest", Rounding::Nearest}});
      return ops::to_power_of_two(e, rounding, saturates);
    }
    if (is_float(type) && bit_width(type) == 8 && saturates) return ops::saturating_cast(type, e);
    // Floats of under 8 bits have no NaN, and the standard's reference implementation gives -0 for it.
    if (is_float(type) && bit_width(type) < 8) return select(ne(e, e), constant(type, -0.0), compiler::cast(type, e));
    return is_float(x.type) && is_integer(type) ? ops::wrapping_cast(type, e) : compiler::cast(type, e);
  });
}

Outputs cast_to_text(NodeContext& node) {
  if (std::holds_alternative<Text>(node.value(0))) return node.value(0);
  return Value(ops::text_from_numbers(node.builder, node.input(0)));
}

Outputs cast(NodeContext& node) {
  const int64_t code = node.integer("to");
  return code == io::kOnnxString ? cast_to_text(node) : cast_to(node, element_type(code));
}

Outputs cast_like(NodeContext& node) {
  return std::holds_alternative<Text>(node.value(1)) ? cast_to_text(node) : cast_to(node, node.input(1).type);
}

Outputs bit_cast(NodeContext& node) {
  const DType type = element_type(node.integer("to"));
  return ops::unary(node.builder, node.input(0), [&](const Expr& e) { return ops::reinterpret(type, e); });
}

}  // namespace

void add_cast_operators(Registry& registry) {
  registry.add("Cast", 6, cast);
  registry.add("CastLike", 15, cast_like);
  registry.add("BitCast", 26, bit_cast);
}

}  // namespace isorun::compiler::import::onnx
