#include "import/onnx/window_attributes.h"

namespace isorun::import::onnx {

Ints read_per_axis(const NodeContext& node, std::string_view name, size_t count, int64_t fallback) {
  Ints values = node.integers(name, {});
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count)
    user_error("attribute \"{}\" must have {} values, not [{}]", name, count, join(values, ","));
  return values;
}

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
  const Ints sizes = read_per_axis(node, "kernel_shape", rank, 1);
  const Ints strides = read_per_axis(node, "strides", rank, 1);
  const Ints dilations = read_per_axis(node, "dilations", rank, 1);
  const Ints pads = node.text("auto_pad", "") == "VALID" ? Ints(2 * rank) : read_per_axis(node, "pads", 2 * rank, 0);
  for (size_t d = 0; d < rank; ++d)
    window.axes.push_back({sizes[d], strides[d], dilations[d], pads[d], pads[rank + d]});
  return window;
}

}  // namespace isorun::import::onnx
