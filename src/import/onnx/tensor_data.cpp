#include "import/onnx/tensor_data.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "import/onnx/wire.h"

namespace isorun::import::onnx {
namespace {

/// A sparse tensor is made dense in memory, so a few bytes of a file must not be able to ask for all of it.
constexpr int64_t kMaxSparseElements = int64_t{1} << 30;

/// The places where a TensorProto may keep its elements.
struct Payload {
  /// Runs of little-endian elements.
  std::vector<std::string_view> raw;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

uint64_t parse_count(std::string_view key, std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    user_error("the {} of a tensor's external data is \"{}\", not a number", key, text);
  }
  return value;
}

void read_external_entry(std::string_view bytes, Payload& payload) {
  std::string_view key;
  std::string_view value;
  for (Message message(bytes); message.next();) {
    if (message.field() == 1) {
      key = message.bytes();
    } else if (message.field() == 2) {
      value = message.bytes();
    }
  }
  if (key == "location") payload.location = value;
  if (key == "offset") payload.offset = parse_count(key, value);
  if (key == "length") payload.length = parse_count(key, value);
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

bool is_packed(DType type) { return type != DType::Bool && bit_width(type) < 8; }

/// The payload as raw_data would hold it.
Bytes raw_bytes(const Payload& payload, DType type, size_t expected, const Bytes& file, ExternalData& external) {
  if (payload.is_external) return external.read(payload.location, payload.offset, payload.length.value_or(expected));
  if (payload.raw.size() == 1 && payload.integers.empty()) {
    const auto* start = reinterpret_cast<const std::byte*>(payload.raw[0].data());
    return file.slice(start - file.data(), payload.raw[0].size());
  }
  const size_t width = byte_size(type);
  std::vector<std::byte> bytes(payload.integers.size() * width);
  for (size_t i = 0; i < payload.integers.size(); ++i) {
    store_scalar(unsigned_of_size(type), payload.integers[i], &bytes[i * width]);
  }
  for (const std::string_view run : payload.raw) {
    const auto more = std::as_bytes(std::span(run));
    bytes.insert(bytes.end(), more.begin(), more.end());
  }
  return Bytes(std::move(bytes));
}

/// Gives each element of a 2- or 4-bit type a byte. The first one lies in the lowest bits.
Bytes unpack(const Bytes& packed, DType type, int64_t count) {
  const int width = bit_width(type);
  const int sign = is_signed(type) ? 1 << (width - 1) : 0;
  std::vector<std::byte> bytes(count);
  for (int64_t i = 0; i < count; ++i) {
    const int bits = (std::to_integer<int>(packed.data()[i * width / 8]) >> (i * width % 8)) & ((1 << width) - 1);
    bytes[i] = static_cast<std::byte>((bits ^ sign) - sign);
  }
  return Bytes(std::move(bytes));
}

Bytes as_zeros_and_ones(const Bytes& bools) {
  std::vector<std::byte> bytes(bools.size());
  std::ranges::transform(bools.span(), bytes.begin(), [](std::byte b) { return std::byte{b != std::byte{0}}; });
  return Bytes(std::move(bytes));
}

void decode(StoredTensor& tensor, const Payload& payload, const Bytes& file, ExternalData& external) {
  const int64_t count = count_elements(tensor.shape);
  const std::optional<DType> type = find_element_type(tensor.type_code);
  if (tensor.type_code == kStringCode && std::ssize(tensor.strings) != count) {
    user_error("it holds {} strings, but its shape is [{}]", tensor.strings.size(), join(tensor.shape, ","));
  }
  if (!type) return;
  const size_t expected = is_packed(*type) ? (count * bit_width(*type) + 7) / 8 : count * byte_size(*type);
  Bytes bytes = raw_bytes(payload, *type, expected, file, external);
  if (bytes.size() != expected) {
    user_error("it holds {} bytes, but {}[{}] takes {}", bytes.size(), to_string(*type), join(tensor.shape, ","),
               expected);
  }
  if (is_packed(*type)) bytes = unpack(bytes, *type, count);
  if (*type == DType::Bool) bytes = as_zeros_and_ones(bytes);
  tensor.data = tensor::Constant::stored(*type, std::move(bytes));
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

std::optional<DType> find_element_type(int64_t code) {
  using enum DType;
  static constexpr std::optional<DType> kTypes[] = {
      {}, F32, U8,   I8,       U16,        I16,    I32,        I64, {}, Bool,   F16,    F64, U32, U64,
      {}, {},  BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4,  I4, F4E2M1, F8E8M0, U2,  I2};
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : std::nullopt;
}

StoredTensor read_tensor(std::string_view bytes, const Bytes& file, ExternalData& external) {
  StoredTensor tensor;
  Payload payload;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: message.append_to(tensor.shape); break;
      case 2: tensor.type_code = message.integer(); break;
      case 4: payload.raw.push_back(message.fixed_bytes(sizeof(float))); break;
      case 5:
      case 7:
      case 11: message.append_to(payload.integers); break;
      case 6: tensor.strings.push_back(message.bytes()); break;
      case 8: tensor.name = message.bytes(); break;
      case 9: payload.raw.push_back(message.bytes()); break;
      case 10: payload.raw.push_back(message.fixed_bytes(sizeof(double))); break;
      case 13: read_external_entry(message.bytes(), payload); break;
      case 14: payload.is_external = message.integer() == 1; break;
      default: break;
    }
  }
  try {
    decode(tensor, payload, file, external);
  } catch (const UserError& error) {
    user_error("tensor \"{}\": {}", tensor.name, error.what());
  }
  return tensor;
}

StoredTensor read_sparse_tensor(std::string_view bytes, const Bytes& file, ExternalData& external) {
  StoredTensor values;
  StoredTensor indices;
  std::vector<int64_t> shape;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: values = read_tensor(message.bytes(), file, external); break;
      case 2: indices = read_tensor(message.bytes(), file, external); break;
      case 3: message.append_to(shape); break;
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

}  // namespace isorun::import::onnx
