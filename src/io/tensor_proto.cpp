#include "io/tensor_proto.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "io/elements.h"

namespace isorun::io {
namespace {

using protozero::pbf_wire_type;

enum Field : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
};

constexpr int64_t kStringCode = 8;

using enum DType;
/// By TensorProto.DataType. The gaps are undefined, string and the two complex types.
constexpr std::optional<DType> kTypes[] = {{},         F32,    U8,         I8,  U16, I16,    I32,    I64,  {},
                                           Bool,       F16,    F64,        U32, U64, {},     {},     BF16, F8E4M3FN,
                                           F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4,  I4,  F4E2M1, F8E8M0, U2,   I2};

struct Fields {
  std::string name;
  std::vector<int64_t> type_code;
  std::vector<int64_t> shape;
  /// Runs of little-endian elements.
  std::vector<std::string_view> raw;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
};

std::string_view read_bytes(protozero::pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::length_delimited) user_error("not an ONNX TensorProto");
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

void read_integers(protozero::pbf_reader& reader, std::vector<int64_t>& integers) {
  if (reader.wire_type() == pbf_wire_type::varint) return integers.push_back(reader.get_int64());
  const std::string_view packed = read_bytes(reader);
  const char* end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end;)
    integers.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
}

/// The bytes of a packed run of floats, or of a single one.
std::string_view read_floats(protozero::pbf_reader& reader) {
  if (reader.wire_type() != pbf_wire_type::fixed32 && reader.wire_type() != pbf_wire_type::fixed64)
    return read_bytes(reader);
  const char* start = reader.data().data();
  reader.skip();
  return {start, reader.data().data()};
}

Fields read_fields(const Bytes& file) {
  Fields fields;
  try {
    for (protozero::pbf_reader reader(reinterpret_cast<const char*>(file.data()), file.size()); reader.next();) {
      switch (reader.tag()) {
        case kDims: read_integers(reader, fields.shape); break;
        case kDataType: read_integers(reader, fields.type_code); break;
        case kName: fields.name = read_bytes(reader); break;
        case kRawData: fields.raw.push_back(read_bytes(reader)); break;
        case kStringData: fields.strings.push_back(read_bytes(reader)); break;
        case kFloatData:
        case kDoubleData: fields.raw.push_back(read_floats(reader)); break;
        case kInt32Data:
        case kInt64Data:
        case kUint64Data: read_integers(reader, fields.integers); break;
        case kExternalData: user_error("a tensor file may not refer to external data");
        default: reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    user_error("not an ONNX TensorProto, or a truncated one");
  }
  return fields;
}

/// The elements as raw_data would hold them.
Bytes raw_data(const Fields& fields, DType type, const Bytes& file) {
  if (fields.raw.size() == 1 && fields.integers.empty()) {
    return file.slice(reinterpret_cast<const std::byte*>(fields.raw[0].data()) - file.data(), fields.raw[0].size());
  }
  std::string bytes;
  for (const int64_t& integer : fields.integers) bytes.append(reinterpret_cast<const char*>(&integer), byte_size(type));
  for (const std::string_view run : fields.raw) bytes += run;
  return Bytes::copy_of(std::as_bytes(std::span(bytes)));
}

}  // namespace

NamedTensor read_tensor_proto(const Bytes& file) {
  const Fields fields = read_fields(file);
  if (fields.type_code.size() != 1) user_error("not an ONNX TensorProto");
  const int64_t code = fields.type_code[0];
  if (code == kStringCode) return {fields.name, make_text(fields.shape, fields.strings)};
  if (!onnx_type(code)) {
    user_error("ONNX element type {} is not supported; a tensor must hold booleans, integers, real numbers or strings",
               code);
  }
  const DType type = *onnx_type(code);
  const std::optional<size_t> size = tensor_bytes(type, fields.shape);
  const Bytes raw = raw_data(fields, type, file);
  const size_t per_byte = is_packed(type) ? 8 / bit_width(type) : 1;
  if (!size || raw.size() != (*size + per_byte - 1) / per_byte) {
    user_error("its {} bytes of data do not match its type, {}", raw.size(), type_text(type, fields.shape));
  }
  return {fields.name,
          {type, fields.shape, is_packed(type) ? unpack(raw, type, *size) : canonical_elements(raw, type)}};
}

std::optional<DType> onnx_type(int64_t code) {
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : std::nullopt;
}

int64_t onnx_code(DType type) { return std::ranges::find(kTypes, std::optional(type)) - kTypes; }

void write_tensor_proto(const std::string& path, std::string_view name, const HostTensor& tensor) {
  Bytes raw;
  std::string head;
  protozero::pbf_writer writer(head);
  for (const int64_t size : visible_shape(tensor)) writer.add_int64(kDims, size);
  writer.add_int64(kDataType, tensor.is_text ? kStringCode : onnx_code(tensor.type));
  writer.add_string(kName, std::string(name));
  if (tensor.is_text) {
    for (const std::string_view text : strings_of(tensor)) writer.add_bytes(kStringData, text.data(), text.size());
  } else {
    raw = is_packed(tensor.type) ? pack(tensor.bytes, tensor.type) : tensor.bytes;
    // The last field is opened by hand, so that the elements go to the file without a copy.
    protozero::add_varint_to_buffer(&head, protozero::tag_and_type(kRawData, pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&head, raw.size());
  }

  OutputFile file(path);
  file.append(std::as_bytes(std::span(head)));
  file.append(raw.span());
  file.commit();
}

}  // namespace isorun::io
