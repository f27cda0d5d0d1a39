// Operators on tensors whose elements share bytes.

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/block_formats.h"
#include "compiler/ops/code_packing.h"

namespace isorun::compiler::import::onnx {
namespace {

ops::CodeGroups code_groups(const NodeContext& node) {
  if (!node.has("bits")) return {node.integer("radix"), node.integer("group_size")};
  const int64_t bits = node.integer("bits");
  if (bits < 1 || bits > 8) user_error("codes must have 1 to 8 bits, not {}", bits);
  return {int64_t{1} << bits, 1};
}

Outputs pack_codes(NodeContext& node) {
  return ops::pack_codes(node.builder, node.input(0), node.axis("axis", -1, node.input(0).rank()), code_groups(node),
                         node.type("output_type", DType::U8));
}

Outputs unpack_codes(NodeContext& node) {
  return ops::unpack_codes(node.builder, node.input(0), node.axis("axis", -1, node.input(0).rank()), code_groups(node),
                           node.read_int(1));
}

Outputs dequantize_packed(NodeContext& node) {
  constexpr std::string_view kFamily = "gguf:";
  const std::string_view name = node.text("format");
  if (!name.starts_with(kFamily)) user_error("the format \"{}\" is not one of GGUF's", name);
  const Shape shape = ops::checked_shape(node.builder, to_exprs(node.integers("shape")));
  return ops::dequantize_blocks(node.builder, node.input(0), ops::find_block_format(name.substr(kFamily.size())), shape,
                                node.type("output_dtype", DType::F32));
}

}  // namespace

void add_packing_operators(Registry& registry) {
  registry.add("Pack", 29, pack_codes);
  registry.add("Unpack", 29, unpack_codes);
  registry.add("DequantizePacked", 29, dequantize_packed);
}

}  // namespace isorun::compiler::import::onnx
