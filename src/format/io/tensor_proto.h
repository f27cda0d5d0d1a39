#pragma once

#include "format/io/tensor_file.h"

namespace isorun::io {

/// ONNX's number for strings, which have no DType.
inline constexpr int64_t kOnnxString = 8;

/// Between element types and the numbers of TensorProto.DataType. Strings and complex numbers have no DType.
std::optional<DType> onnx_type(int64_t code);
int64_t onnx_code(DType type);

/// The fields of an ONNX TensorProto, as views of its bytes.
struct TensorProto {
  std::string_view name;
  int64_t type_code = 0;
  std::vector<int64_t> shape;
  /// Runs of little-endian elements.
  std::vector<std::string_view> raw;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  bool is_external = false;
  /// Where external data lies: keys and their values.
  std::vector<std::pair<std::string_view, std::string_view>> external;

  /// Damaged bytes raise a protozero::exception.
  static TensorProto parse(std::string_view message);

  // These need a type that has a DType.

  /// How many bytes raw_data must have.
  size_t stored_size() const;
  /// The elements as raw_data would hold them. `file` has the message in it, and is shared where that spares a copy.
  Bytes stored_bytes(const Bytes& file) const;
  /// From that form to the one in memory.
  Bytes decode(const Bytes& stored) const;
};

/// Reads a file that holds one TensorProto. The elements are not copied if they are laid out as in memory.
NamedTensor read_tensor_proto(const Bytes& file);

/// The message in two parts, so that the elements need no copy.
std::pair<std::string, Bytes> encode_tensor_proto(std::string_view name, const HostTensor& tensor);
void write_tensor_proto(const std::string& path, std::string_view name, const HostTensor& tensor);

}  // namespace isorun::io
