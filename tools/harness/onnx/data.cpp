#include "tools/harness/onnx/data.h"

#include "base/error.h"
#include "format/io/elements.h"
#include "format/io/tensor_proto.h"

namespace isorun::tools::harness::onnx {
namespace {

using protocol::NamedValue;
using protocol::Value;

int64_t type_code(const Value& value) {
  return value.kind == Value::Kind::Strings ? tensor::kStringType : io::onnx_code(value.tensor.type);
}

}  // namespace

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
