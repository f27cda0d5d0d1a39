#include "compiler/import/onnx/text_inputs.h"

#include <algorithm>

#include "compiler/import/onnx/alternatives.h"
#include "compiler/import/onnx/dynamic_lengths.h"

namespace isorun::compiler::import::onnx {
namespace {

/// An operator whose outputs hold elements of some inputs, which have one type, and zeros.
struct Mover {
  std::string_view name;
  /// A bit for each of those inputs; the last one stands for all further inputs too.
  uint8_t inputs = 0b1;
};

constexpr Mover kMovers[] = {{"ArrayFeatureExtractor"},
                             {"CenterCropPad"},
                             {"Compress"},
                             {"Concat", 0xff},
                             {"DepthToSpace"},
                             {"Expand"},
                             {"Flatten"},
                             {"Gather"},
                             {"GatherElements"},
                             {"GatherND"},
                             {"OneHot", 0b100},
                             {"Pad", 0b101},
                             {"Reshape"},
                             {"ReverseSequence"},
                             {"Scatter", 0b101},
                             {"ScatterElements", 0b101},
                             {"ScatterND", 0b101},
                             {"Slice"},
                             {"SpaceToDepth"},
                             {"Split"},
                             {"Squeeze"},
                             {"TensorScatter", 0b11},
                             {"Tile"},
                             {"Transpose"},
                             {"Trilu"},
                             {"Unsqueeze"},
                             {"Where", 0b110}};

Outputs move_strings(const Operator& entry, const Mover& mover, NodeContext& node) {
  if (node.text("reduction", "none") != "none") user_error("strings cannot be reduced");
  ops::TextPool pool(node.builder);
  for (size_t i = 0; i < node.input_count(); ++i) {
    const bool is_moved = (mover.inputs >> std::min<size_t>(i, 7) & 1) != 0;
    if (is_moved && node.has_input(i)) node.replace_input(i, pool.add(node.text_input(i)));
  }
  return lower_for_any_length(node, [&](NodeContext& fixed) {
    Outputs outputs = entry.lower(fixed);
    for (Value& value : outputs.values) {
      value = for_each_case(node.builder, value, [&](const Value& one) {
        const auto* numbers = std::get_if<Tensor>(&one);
        return Values{numbers != nullptr ? pool.strings(*numbers) : one};
      })[0];
    }
    return outputs;
  });
}

}  // namespace

Outputs lower_with_text(const Operator& entry, NodeContext& node) {
  if (!node.has_text_input()) return lower_for_any_length(node, entry.lower);
  if (const Mover* mover = std::ranges::find(kMovers, entry.name, &Mover::name); mover != std::end(kMovers)) {
    return move_strings(entry, *mover, node);
  }
  if (entry.name == "Shape" || entry.name == "Size") {
    node.replace_input(0, ops::TextPool(node.builder).add(node.text_input(0)));
  }
  return lower_for_any_length(node, entry.lower);
}

}  // namespace isorun::compiler::import::onnx
