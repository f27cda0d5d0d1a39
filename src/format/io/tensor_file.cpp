#include "format/io/tensor_file.h"

#include <algorithm>
#include "base/error.h"
#include "base/file_ending.h"
#include "format/io/elements.h"
#include "format/io/npy.h"
#include "format/io/npz.h"
#include "format/io/safetensors.h"
#include "format/io/tensor_proto.h"

namespace isorun::io {

std::vector<NamedTensor> read_tensor_file(const std::string& path) {
  const Bytes file = map_file(path);
  if (file.empty()) user_error("{}: the file is empty", path);
  const bool is_numpy = is_npy(file) || is_npz(file);
  try {
    if (is_safetensors(file)) return read_safetensors(file);
    if (is_npz(file)) return read_npz(file);
    return {is_numpy ? read_npy(file) : read_tensor_proto(file)};
  } catch (const UserError& error) {
    if (is_numpy || is_safetensors(file) || has_ending(path, ".pb")) user_error("{}: {}", path, error.what());
    user_error("{}: not a tensor file; give a .npy, a .npz, a .safetensors or an ONNX .pb (read as the last: {})", path,
               error.what());
  }
}

std::vector<NamedTensor> read_weight_file(const std::string& path) {
  std::vector<NamedTensor> tensors = read_tensor_file(path);
  if (std::ranges::count(tensors, "", &NamedTensor::name) != 0)
    user_error("{}: weights need names; give a safetensors or .npz file", path);
  return tensors;
}

HostTensor adopt_type(const NamedTensor& stored, DType type) {
  if (!stored.untyped || byte_size(type) != byte_size(stored.tensor.type)) return stored.tensor;
  return {type, stored.tensor.shape, canonical_elements(stored.tensor.bytes, type)};
}

}  // namespace isorun::io
