#include "compiler/import/onnx/parameters.h"

#include <algorithm>
#include <unordered_set>

#include "base/format.h"
#include "compiler/import/common/parameters.h"
#include "format/io/onnx_fields.h"
#include "format/io/wire.h"

namespace isorun::compiler::import::onnx {
namespace {

void add_scales(const Graph& graph, std::unordered_set<std::string_view>& scales) {
  for (const Node& node : graph.nodes) {
    if (node.op_type == "Resize" || node.op_type == "Upsample") scales.insert(node.inputs.begin(), node.inputs.end());
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& inner : attribute.graphs) add_scales(inner, scales);
    }
  }
}

}  // namespace

std::vector<tensor::Parameter> take_parameters(Graph& graph, const Options& options) {
  if (options.binding == Binding::None) return {};
  std::unordered_set<std::string_view> scales;
  add_scales(graph, scales);
  std::unordered_set<std::string_view> seen;
  std::vector<tensor::Parameter> parameters;
  std::vector<StoredTensor*> sources;
  uint64_t bytes = 0;
  for (StoredTensor& stored : graph.initializers) {
    if (!stored.data || !seen.insert(stored.name).second) continue;
    const bool is_bound = (is_weight(*stored.data, stored.shape, options) && !scales.contains(stored.name)) ||
                          will_be_replaced(stored.name, *stored.data, stored.shape, options);
    parameters.push_back(
        {std::string(stored.name), stored.data->type(), stored.shape, stored.data->stored_bytes(), !is_bound});
    sources.push_back(&stored);
    bytes += is_bound ? stored.data->byte_count() : 0;
  }
  if (!binds_at_load(bytes, options)) return {};
  for (size_t i = 0; i < parameters.size(); ++i) {
    tensor::ConstantPtr& data = sources[i]->data;
    if (!parameters[i].is_built_in)
      data = tensor::Constant::parameter(static_cast<int>(i), parameters[i].name, data->type(), data->elements());
  }
  return parameters;
}

Hash hash_without_parameters(const Model& model, std::span<const tensor::Parameter> parameters) {
  namespace field = io::onnx_fields;
  Hash hash;
  const auto add_field = [&](io::Message& message) {
    hash = combine(combine(hash, message.field()), hash_text(message.raw()));
  };
  for (io::Message message({reinterpret_cast<const char*>(model.file.data()), model.file.size()}); message.next();) {
    if (message.field() != field::model::kGraph) {
      add_field(message);
      continue;
    }
    for (io::Message graph(message.bytes()); graph.next();) {
      if (graph.field() != field::graph::kInitializer) add_field(graph);
    }
  }
  for (const StoredTensor& stored : model.graph.initializers) {
    hash =
        combine(hash, hash_text(isorun::format("{} [{}] {}", stored.type_code, join(stored.shape, ","), stored.name)));
    if (stored.data) hash = combine(hash, stored.data->key());
    for (const std::string_view text : stored.strings) hash = combine(hash, hash_text(text));
  }
  // The tensors of attributes and subgraphs may lie in other files too.
  std::unordered_set<const std::byte*> listed;
  for (const tensor::Parameter& parameter : parameters) listed.insert(parameter.value.data());
  for (const Bytes& part : model.external_parts) {
    if (!listed.contains(part.data())) hash = combine(hash, hash_bytes(part.span()));
  }
  return hash;
}

}  // namespace isorun::compiler::import::onnx
