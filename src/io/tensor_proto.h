#pragma once

#include "io/tensor_file.h"

namespace isorun::io {

/// Between element types and the numbers of TensorProto.DataType. Strings and complex numbers have no DType.
std::optional<DType> onnx_type(int64_t code);
int64_t onnx_code(DType type);

/// Reads a file that holds one ONNX TensorProto. The elements are not copied if they are laid out as in memory.
NamedTensor read_tensor_proto(const Bytes& file);

void write_tensor_proto(const std::string& path, std::string_view name, const HostTensor& tensor);

}  // namespace isorun::io
