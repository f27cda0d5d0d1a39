#include "compiler/import/onnx/window_attributes.h"

namespace isorun::compiler::import::onnx {

ops::Window read_window(const NodeContext& node, const Tensor& x) {
  using ops::Padding;
  ops::require_min_rank(x, 3, "the input");
  const size_t rank = x.rank() - 2;
  ops::Window window;
  window.round_up = node.flag("ceil_mode");
  window.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::Explicit},
                                                     {"VALID", Padding::Explicit},
                                                     {"SAME_UPPER", Padding::SameUpper},
                                                     {"SAME_LOWER", Padding::SameLower},
                                                     {"", Padding::Explicit}});
  const Ints sizes = node.per_axis("kernel_shape", rank, 1);
  const Ints strides = node.per_axis("strides", rank, 1);
  const Ints dilations = node.per_axis("dilations", rank, 1);
  const bool is_padded = node.has("pads") && node.text("auto_pad", "") != "VALID";
  const Ints pads = is_padded ? node.per_axis("pads", 2 * rank, 0) : Ints(2 * rank);
  for (size_t d = 0; d < rank; ++d)
    window.axes.push_back({sizes[d], strides[d], dilations[d], pads[d], pads[rank + d]});
  return window;
}

}  // namespace isorun::compiler::import::onnx
