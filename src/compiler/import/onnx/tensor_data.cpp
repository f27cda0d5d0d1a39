#include "compiler/import/onnx/tensor_data.h"

#include <charconv>

#include "base/error.h"
#include "format/io/tensor_proto.h"
#include "format/io/wire.h"

namespace isorun::compiler::import::onnx {
namespace {

/// A sparse tensor is made dense in memory, so a few bytes of a file must not be able to ask for all of it.
constexpr int64_t kMaxSparseElements = int64_t{1} << 30;

uint64_t parse_count(std::string_view key, std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    user_error("the {} of a tensor's external data is \"{}\", not a number", key, text);
  }
  return value;
}

Bytes read_external(const io::TensorProto& proto, ExternalData& external) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = proto.stored_size();
  for (const auto& [key, value] : proto.external) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    if (key == "length") length = parse_count(key, value);
  }
  return external.read(location, offset, length);
}

int64_t count_elements(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxExtent || __builtin_mul_overflow(count, size, &count) || count > kMaxExtent) {
      user_error("its shape [{}] is negative or too large", join(shape, ","));
    }
  }
  return count;
}

/// Null if the type has no DType.
tensor::ConstantPtr read_elements(const io::TensorProto& proto, const Bytes& file, ExternalData& external) {
  const int64_t count = count_elements(proto.shape);
  if (proto.type_code == io::kOnnxString && std::ssize(proto.strings) != count) {
    user_error("it holds {} strings, but its shape is [{}]", proto.strings.size(), join(proto.shape, ","));
  }
  const std::optional<DType> type = io::onnx_type(proto.type_code);
  if (!type) return nullptr;
  return tensor::Constant::stored(
      *type, proto.decode(proto.is_external ? read_external(proto, external) : proto.stored_bytes(file)));
}

/// The row-major offset of entry `entry` of a sparse tensor, whose `indices` are offsets or rows of coordinates.
int64_t sparse_offset(const StoredTensor& indices, int64_t entry, const std::vector<int64_t>& shape) {
  const std::vector<int64_t> extents = indices.shape.size() == 1 ? std::vector{count_elements(shape)} : shape;
  int64_t offset = 0;
  for (size_t d = 0; d < extents.size(); ++d) {
    const int64_t place = entry * static_cast<int64_t>(extents.size()) + static_cast<int64_t>(d);
    if (place >= indices.data->elements()) user_error("a sparse tensor has fewer indices than values");
    const auto coordinate = static_cast<int64_t>(indices.data->at(place));
    if (coordinate < 0 || coordinate >= extents[d])
      user_error("a sparse tensor's index {} is out of range", coordinate);
    offset = offset * extents[d] + coordinate;
  }
  return offset;
}

}  // namespace

StoredTensor read_tensor(std::string_view bytes, const Bytes& file, ExternalData& external) {
  const io::TensorProto proto = io::TensorProto::parse(bytes);
  try {
    return {proto.name, proto.type_code, proto.shape, read_elements(proto, file, external), proto.strings};
  } catch (const UserError& error) {
    user_error("tensor \"{}\": {}", proto.name, error.what());
  }
}

StoredTensor read_sparse_tensor(std::string_view bytes, const Bytes& file, ExternalData& external) {
  StoredTensor values;
  StoredTensor indices;
  std::vector<int64_t> shape;
  for (io::Message message(bytes); message.next();) {
    switch (message.field()) {
      case io::onnx_fields::sparse_tensor::kValues: values = read_tensor(message.bytes(), file, external); break;
      case io::onnx_fields::sparse_tensor::kIndices: indices = read_tensor(message.bytes(), file, external); break;
      case io::onnx_fields::sparse_tensor::kDimensions: message.append_to(shape); break;
      default: break;
    }
  }
  const DType type = element_type(values.type_code);
  const int64_t count = count_elements(shape);
  if (count > kMaxSparseElements) user_error("sparse tensor \"{}\" is too large: [{}]", values.name, join(shape, ","));
  if (values.data->elements() > 0 && !indices.data) user_error("sparse tensor \"{}\" has no indices", values.name);

  std::vector<std::byte> dense(count * byte_size(type));
  for (int64_t entry = 0; entry < values.data->elements(); ++entry) {
    store_scalar(type, values.data->at(entry), &dense[sparse_offset(indices, entry, shape) * byte_size(type)]);
  }
  return {values.name, values.type_code, shape, tensor::Constant::stored(type, Bytes(std::move(dense)))};
}

}  // namespace isorun::compiler::import::onnx
