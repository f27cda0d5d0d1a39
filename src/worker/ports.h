#pragma once

#include "protocol/value.h"
#include "session/session.h"

/// Between a model's values and the tensors that a module takes for them. docs/onnx.md gives the convention.
namespace isorun::worker {

std::vector<runtime::Input> to_tensors(const protocol::Values& values, const std::vector<module::Port>& ports);
protocol::Values from_tensors(const std::vector<runtime::Tensor>& tensors, const std::vector<module::Port>& ports);

}  // namespace isorun::worker
