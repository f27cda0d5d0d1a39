#pragma once

#include "io/tensor_file.h"

namespace isorun::io {

/// Reads a file that holds one ONNX TensorProto. The elements are not copied if they are laid out as in memory.
NamedTensor read_tensor_proto(const Bytes& file);

void write_tensor_proto(const std::string& path, std::string_view name, const HostTensor& tensor);

}  // namespace isorun::io
