#include "compiler/import/onnx/registry.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

/// What an empty optional holds in place of a value of `type`.
Value stand_in(Builder& b, const Type& type) {
  if (type.kind == Type::Kind::Sequence) return Sequence{element_type(type.content[0].type_code)};
  return ops::zeros(b, element_type(type.type_code), Shape(type.shape ? type.shape->size() : 0, 0));
}

Outputs optional(NodeContext& node) {
  if (node.has_input(0)) return Value(make_optional(node.builder, true, node.value(0)));
  const Attribute* type = node.find("type");
  if (!type || type->types.size() != 1) user_error("it needs an input or a type");
  return Value(make_optional(node.builder, false, stand_in(node.builder, type->types[0])));
}

Outputs has_element(NodeContext& node) {
  const auto* optional = node.has_input(0) ? std::get_if<Optional>(&node.value(0)) : nullptr;
  return optional ? optional->present : node.builder.from_elements(DType::Bool, {}, {boolean(node.has_input(0))});
}

Outputs get_element(NodeContext& node) {
  const auto* optional = std::get_if<Optional>(&node.value(0));
  if (!optional) return node.value(0);
  node.builder.check(ops::read_condition(node.builder, optional->present), "the optional is empty");
  return *optional->content;
}

}  // namespace

void add_optional_operators(Registry& registry) {
  registry.add("Optional", 15, optional);
  registry.add("OptionalHasElement", 15, has_element);
  registry.add("OptionalGetElement", 15, get_element);
}

}  // namespace isorun::compiler::import::onnx
