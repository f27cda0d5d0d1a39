#include "format/io/tensor_proto.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "format/io/elements.h"
#include "format/io/wire.h"

namespace isorun::io {
namespace {

using protozero::pbf_wire_type;

using namespace onnx_fields::tensor;
using enum DType;
/// By TensorProto.DataType. The gaps are undefined, string and the two complex types.
constexpr std::optional<DType> kTypes[] = {
    {}, F32,  U8,       I8,         U16,    I16,        I32, I64, {},     Bool,   F16, F64, U32,    U64,   {},
    {}, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4,  I4,  F4E2M1, F8E8M0, U2,  I2,  F6E2M3, F6E3M2};

TensorProto parse_file(const Bytes& file) {
  try {
    return TensorProto::parse({reinterpret_cast<const char*>(file.data()), file.size()});
  } catch (const protozero::exception&) {
    user_error("not an ONNX TensorProto, or a truncated one");
  }
}

/// The size of the elements in memory.
size_t decoded_size(DType type, const std::vector<int64_t>& shape) {
  const std::optional<size_t> size = tensor_bytes(type, shape);
  if (!size) user_error("its shape [{}] is negative or too large", join(shape, ","));
  return *size;
}

}  // namespace

TensorProto TensorProto::parse(std::string_view message) {
  TensorProto proto;
  for (Message fields(message); fields.next();) {
    switch (fields.field()) {
      case kDimensions: fields.append_to(proto.shape); break;
      case kType: proto.type_code = fields.integer(); break;
      case kName: proto.name = fields.bytes(); break;
      case kRawData: proto.raw.push_back(fields.bytes()); break;
      case kStrings: proto.strings.push_back(fields.bytes()); break;
      case kFloatData: proto.raw.push_back(fields.fixed_bytes(sizeof(float))); break;
      case kDoubleData: proto.raw.push_back(fields.fixed_bytes(sizeof(double))); break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data: fields.append_to(proto.integers); break;
      case kExternalData: proto.external.push_back(read_entry(fields.bytes())); break;
      case kDataLocation: proto.is_external = fields.integer() == 1; break;
      default: break;
    }
  }
  return proto;
}

size_t TensorProto::stored_size() const {
  const DType type = onnx_type(type_code).value();
  const size_t size = decoded_size(type, shape);
  return is_packed(type) ? size / 8 * bit_width(type) + (size % 8 * bit_width(type) + 7) / 8 : size;
}

Bytes TensorProto::stored_bytes(const Bytes& file) const {
  if (raw.size() == 1 && integers.empty()) {
    return file.slice(reinterpret_cast<const std::byte*>(raw[0].data()) - file.data(), raw[0].size());
  }
  const DType type = onnx_type(type_code).value();
  const size_t width = byte_size(type);
  std::string bytes;
  for (const int64_t& integer : integers) bytes.append(reinterpret_cast<const char*>(&integer), width);
  for (const std::string_view run : raw) bytes += run;
  const Bytes stored = Bytes::copy_of(std::as_bytes(std::span(bytes)));
  // Among integers, a 6-bit float has one to itself, where narrower types share theirs.
  return bit_width(type) == 6 && raw.empty() ? pack(stored, type) : stored;
}

Bytes TensorProto::decode(const Bytes& stored) const {
  const DType type = onnx_type(type_code).value();
  if (stored.size() != stored_size()) {
    user_error("its {} bytes of data do not match its type, {}", stored.size(), type_text(type, shape));
  }
  return is_packed(type) ? unpack(stored, type, decoded_size(type, shape)) : canonical_elements(stored, type);
}

NamedTensor read_tensor_proto(const Bytes& file) {
  const TensorProto proto = parse_file(file);
  if (proto.type_code == 0) user_error("not an ONNX TensorProto");
  if (proto.is_external) user_error("a tensor file may not refer to external data");
  const std::string name(proto.name);
  if (proto.type_code == kOnnxString) return {name, make_text(proto.shape, proto.strings)};
  const std::optional<DType> type = onnx_type(proto.type_code);
  if (!type) {
    user_error("ONNX element type {} is not supported; a tensor must hold booleans, integers, real numbers or strings",
               proto.type_code);
  }
  return {name, {*type, proto.shape, proto.decode(proto.stored_bytes(file))}};
}

std::optional<DType> onnx_type(int64_t code) {
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : std::nullopt;
}

int64_t onnx_code(DType type) { return std::ranges::find(kTypes, std::optional(type)) - kTypes; }

std::pair<std::string, Bytes> encode_tensor_proto(std::string_view name, const HostTensor& tensor) {
  Bytes raw;
  std::string head;
  protozero::pbf_writer writer(head);
  for (const int64_t size : visible_shape(tensor)) writer.add_int64(kDimensions, size);
  writer.add_int64(kType, tensor.is_text ? kOnnxString : onnx_code(tensor.type));
  writer.add_string(kName, std::string(name));
  if (tensor.is_text) {
    for (const std::string_view text : strings_of(tensor)) writer.add_bytes(kStrings, text.data(), text.size());
  } else {
    raw = is_packed(tensor.type) ? pack(tensor.bytes, tensor.type) : tensor.bytes;
    // The last field is opened by hand, so that the elements go to the file without a copy.
    protozero::add_varint_to_buffer(&head, protozero::tag_and_type(kRawData, pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&head, raw.size());
  }
  return {head, raw};
}

void write_tensor_proto(const std::string& path, std::string_view name, const HostTensor& tensor) {
  const auto [head, raw] = encode_tensor_proto(name, tensor);
  OutputFile file(path);
  file.append(std::as_bytes(std::span(head)));
  file.append(raw.span());
  file.commit();
}

}  // namespace isorun::io
