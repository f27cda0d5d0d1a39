#include "tools/harness/onnx/data.h"

#include "base/error.h"
#include "format/io/elements.h"
#include "format/io/tensor_proto.h"

namespace isorun::tools::harness::onnx {
namespace {

using protocol::NamedValue;
using protocol::Value;

// SequenceProto and OptionalProto number their fields alike.
constexpr uint32_t kName = 1, kTensors = 3, kSparseTensors = 4, kSequences = 5, kMaps = 6, kOptionals = 7;
constexpr int kMaxNesting = 16;

NamedValue read_tensor(const Bytes& bytes) {
  const Fields fields(as_text(bytes));
  if (fields.integer(tensor::kType) != tensor::kStringType) {
    io::NamedTensor stored = io::read_tensor_proto(bytes);
    return {std::move(stored.name), Value::of(std::move(stored.tensor))};
  }
  Value value = {Value::Kind::Strings, {.shape = fields.integers(tensor::kDimensions)}};
  for (const std::string_view text : fields.texts(tensor::kStrings)) value.strings.emplace_back(text);
  if (tensor_bytes(DType::U8, value.tensor.shape) != value.strings.size())
    user_error("its {} strings do not match its type, {}", value.strings.size(), type_text(value));
  return {std::string(fields.text(tensor::kName)), std::move(value)};
}

NamedValue read_value(const Bytes& bytes, Container container, int depth) {
  if (container == Container::Tensor) return read_tensor(bytes);
  if (depth > kMaxNesting) user_error("its values nest more than {} deep", kMaxNesting);
  const Fields fields(as_text(bytes));
  if (fields.has(kSparseTensors) || fields.has(kMaps)) user_error("sparse tensors and maps cannot be checked");
  Value value = {Value::Kind::Sequence};
  for (const auto& [number, inner] :
       {std::pair(kTensors, Container::Tensor), std::pair(kSequences, Container::Sequence),
        std::pair(kOptionals, Container::Optional)}) {
    for (const std::string_view item : fields.texts(number))
      value.items.push_back(read_value(as_bytes(item), inner, depth + 1).value);
  }
  std::string name(fields.text(kName));
  if (container == Container::Sequence) return {std::move(name), std::move(value)};
  return {std::move(name), value.items.empty() ? Value() : std::move(value.items[0])};
}

int64_t type_code(const Value& value) {
  return value.kind == Value::Kind::Strings ? tensor::kStringType : io::onnx_code(value.tensor.type);
}

}  // namespace

NamedValue read_data_file(const std::string& path, Container container) {
  const Bytes file = map_file(path);
  try {
    return read_value(file, container, 0);
  } catch (const UserError& error) {
    user_error("{}: {}", path, error.what());
  }
}

Fields tensor_proto(const NamedValue& named) {
  const HostTensor& dense = named.value.tensor;
  Fields fields;
  for (const int64_t size : dense.shape) fields.add(tensor::kDimensions, size);
  fields.add(tensor::kType, type_code(named.value)).add(tensor::kName, named.name);
  for (const std::string& text : named.value.strings) fields.add(tensor::kStrings, text);
  if (named.value.kind == Value::Kind::Tensor)
    fields.add(tensor::kRawData, as_text(io::is_packed(dense.type) ? io::pack(dense.bytes, dense.type) : dense.bytes));
  return fields;
}

Fields value_info_proto(const NamedValue& named) {
  Fields sizes;
  for (const int64_t size : named.value.tensor.shape) sizes.add(shape::kDimension, Fields().add(shape::kSize, size));
  const Fields dense = Fields().add(type::kElement, type_code(named.value)).add(type::kShape, sizes);
  return Fields().add(value_info::kName, named.name).add(value_info::kType, Fields().add(type::kTensor, dense));
}

Bytes with_graph(Fields model, const Fields& graph) {
  constexpr int64_t kFirstIrWithConstants = 4;
  model.set(model::kIrVersion, std::max(model.integer(model::kIrVersion), kFirstIrWithConstants));
  return as_bytes(model.set(model::kGraph, graph).encode());
}

}  // namespace isorun::tools::harness::onnx
