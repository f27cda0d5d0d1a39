#pragma once

#include "runtime/session/session.h"
#include "tools/protocol/value.h"

/// Between a model's values and the tensors that a module takes for them. docs/models/onnx.md gives the convention.
namespace isorun::tools::worker {

std::vector<runtime::Input> to_tensors(const protocol::Values& values, const std::vector<module::Port>& ports);
protocol::Values from_tensors(const std::vector<runtime::Tensor>& tensors, const std::vector<module::Port>& ports);

}  // namespace isorun::tools::worker
