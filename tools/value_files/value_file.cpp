#include "tools/value_files/value_file.h"

#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "format/io/tensor_proto.h"
#include "format/io/wire.h"

namespace isorun::tools::value_files {
namespace {

using protocol::NamedValue;
using protocol::Value;

// SequenceProto and OptionalProto number their fields, and the kinds of their items, alike.
constexpr uint32_t kName = 1, kKind = 2, kTensors = 3, kSparseTensors = 4, kSequences = 5, kMaps = 6, kOptionals = 7;
constexpr int kNoKind = 0, kTensorKind = 1, kSequenceKind = 3;
constexpr int kMaxNesting = 16;

std::string_view text_of(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

NamedValue read_tensor(const Bytes& bytes) {
  const io::TensorProto proto = io::TensorProto::parse(text_of(bytes));
  if (proto.type_code != io::kOnnxString) {
    io::NamedTensor stored = io::read_tensor_proto(bytes);
    return {std::move(stored.name), Value::of(std::move(stored.tensor))};
  }
  Value value = {Value::Kind::Strings, {.shape = proto.shape}, {proto.strings.begin(), proto.strings.end()}};
  if (tensor_bytes(DType::U8, value.tensor.shape) != value.strings.size())
    user_error("its {} strings do not match its type, {}", value.strings.size(), type_text(value));
  return {std::string(proto.name), std::move(value)};
}

NamedValue read_value(const Bytes& bytes, Container container, int depth) {
  if (container == Container::Tensor) return read_tensor(bytes);
  if (depth > kMaxNesting) user_error("its values nest more than {} deep", kMaxNesting);
  NamedValue named = {"", {Value::Kind::Sequence}};
  for (io::Message message(text_of(bytes)); message.next();) {
    const auto add_item = [&](Container inner) {
      named.value.items.push_back(
          read_value(Bytes::copy_of(std::as_bytes(std::span(message.bytes()))), inner, depth + 1).value);
    };
    switch (message.field()) {
      case kName: named.name = message.bytes(); break;
      case kKind: break;
      case kTensors: add_item(Container::Tensor); break;
      case kSequences: add_item(Container::Sequence); break;
      case kOptionals: add_item(Container::Optional); break;
      case kSparseTensors:
      case kMaps: user_error("sparse tensors and maps cannot be read");
      default: user_error("it holds no sequence or optional");
    }
  }
  if (container == Container::Sequence) return named;
  return {std::move(named.name), named.value.items.empty() ? Value() : std::move(named.value.items[0])};
}

std::string encode_tensor(const Value& value) {
  const bool is_text = value.kind == Value::Kind::Strings;
  const auto [head, elements] =
      io::encode_tensor_proto("", is_text ? make_text(value.tensor.shape, value.strings) : value.tensor);
  return head + std::string(text_of(elements));
}

std::string encode_container(const std::string& name, const Value& value, bool is_optional) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(kName, name);
  if (value.kind == Value::Kind::None) {
    writer.add_int32(kKind, kNoKind);
  } else if (is_optional && value.kind == Value::Kind::Sequence) {
    writer.add_int32(kKind, kSequenceKind);
    writer.add_message(kSequences, encode_container("", value, false));
  } else {
    writer.add_int32(kKind, kTensorKind);
    for (const Value& item : is_optional ? std::span(&value, 1) : std::span(value.items))
      writer.add_message(kTensors, encode_tensor(item));
  }
  return bytes;
}

}  // namespace

NamedValue read_value_file(const std::string& path, Container container) {
  const Bytes file = map_file(path);
  try {
    return read_value(file, container, 0);
  } catch (const UserError& error) {
    user_error("{}: {}", path, error.what());
  } catch (const protozero::exception&) {
    user_error("{}: the file is truncated or damaged, or is not what the model takes", path);
  }
}

void write_container_file(const std::string& path, const NamedValue& named, bool is_optional) {
  write_file(path, encode_container(named.name, named.value, is_optional));
}

}  // namespace isorun::tools::value_files
