#include "tools/harness/onnx/variants.h"

#include <algorithm>

#include "base/format.h"
#include "tools/harness/onnx/data.h"

namespace isorun::tools::harness::onnx {
namespace {

bool is_tensor(const Fields& info) { return info.message(value_info::kType).has(type::kTensor); }

/// `info` with its sizes named PREFIX_0, PREFIX_1, ...
Fields with_named_sizes(Fields info, const std::string& prefix) {
  Fields dense = info.message(value_info::kType).message(type::kTensor);
  if (!dense.has(type::kShape)) return info;
  const size_t rank = dense.message(type::kShape).texts(shape::kDimension).size();
  Fields sizes;
  for (size_t axis = 0; axis < rank; ++axis)
    sizes.add(shape::kDimension, Fields().add(shape::kName, format("{}_{}", prefix, axis)));
  return info.set(value_info::kType, Fields().add(type::kTensor, dense.set(type::kShape, sizes)));
}

}  // namespace

Bytes with_constant_inputs(const Bytes& model, protocol::Values& inputs) {
  const Fields file(as_text(model));
  const Fields original = file.message(model::kGraph);
  Fields main = Fields(original).remove(graph::kInput).remove(graph::kInitializer);
  std::set<std::string_view> fixed;
  for (const Fields& info : original.messages(graph::kInput)) {
    const auto given = std::ranges::find(inputs, info.text(value_info::kName), &protocol::NamedValue::name);
    if (given == inputs.end() || !is_tensor(info) || !is_dense(given->value)) {
      main.add(graph::kInput, info);
      continue;
    }
    main.add(graph::kInitializer, tensor_proto(*given));
    fixed.insert(info.text(value_info::kName));
    inputs.erase(given);
  }
  for (const Fields& initializer : original.messages(graph::kInitializer)) {
    if (!fixed.contains(initializer.text(tensor::kName))) main.add(graph::kInitializer, initializer);
  }
  return with_graph(file, main);
}

Bytes with_symbolic_sizes(const Bytes& model) {
  Fields file(as_text(model));
  const Fields original = file.message(model::kGraph);
  std::set<std::string_view> initialized;
  for (const Fields& initializer : original.messages(graph::kInitializer))
    initialized.insert(initializer.text(tensor::kName));
  Fields main = Fields(original).remove(graph::kInput).remove(graph::kOutput).remove(graph::kValueInfo);
  int count = 0;
  for (const uint32_t number : {graph::kInput, graph::kOutput}) {
    for (const Fields& info : original.messages(number)) {
      const bool is_fixed = initialized.contains(info.text(value_info::kName));
      main.add(number, is_fixed ? info : with_named_sizes(info, format("size{}", count++)));
    }
  }
  return as_bytes(file.set(model::kGraph, main).encode());
}

}  // namespace isorun::tools::harness::onnx
