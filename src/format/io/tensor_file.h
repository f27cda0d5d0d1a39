#pragma once

#include "base/host_tensor.h"

/// Tensor files: NumPy's .npy and .npz, safetensors, and ONNX's TensorProto.
namespace isorun::io {

struct NamedTensor {
  /// "" where the file has no name for it.
  std::string name;
  HostTensor tensor;
  /// The file gives only the size of an element, as NumPy's do for the types it lacks. The type is then unsigned.
  bool untyped = false;
};

/// The tensors of a file of any of those formats, told apart by content. Errors name the file.
std::vector<NamedTensor> read_tensor_file(const std::string& path);

/// The same for a file of weights, whose tensors must all have names.
std::vector<NamedTensor> read_weight_file(const std::string& path);

/// The tensor as `type` if it is untyped and its elements have that size, else as it is.
HostTensor adopt_type(const NamedTensor& stored, DType type);

}  // namespace isorun::io
