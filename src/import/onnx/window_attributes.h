#pragma once

#include "import/onnx/node_context.h"
#include "ops/window.h"

namespace isorun::import::onnx {

/// The window that the attributes kernel_shape, strides, dilations, pads, auto_pad and ceil_mode describe, for an input
/// [batch, channels, spatial...]. What is absent keeps its default.
ops::Window read_window(const NodeContext& node, const Tensor& x);

/// An attribute with `count` integers, each `fallback` if it is absent or empty.
Ints read_per_axis(const NodeContext& node, std::string_view name, size_t count, int64_t fallback);

}  // namespace isorun::import::onnx
