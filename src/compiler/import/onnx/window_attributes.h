#pragma once

#include "compiler/import/onnx/node_context.h"
#include "compiler/ops/window.h"

namespace isorun::compiler::import::onnx {

/// The window that the attributes kernel_shape, strides, dilations, pads, auto_pad and ceil_mode describe, for an input
/// [batch, channels, spatial...]. What is absent keeps its default.
ops::Window read_window(const NodeContext& node, const Tensor& x);

}  // namespace isorun::compiler::import::onnx
