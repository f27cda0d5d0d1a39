#include "compiler/import/litert/model.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "compiler/import/common/errors.h"
#include "compiler/import/litert/builtin_names.h"
#include "compiler/import/litert/tensor_data.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr uint32_t kSchemaVersion = 3;

/// Reads each table of a list, and puts "`what` NUMBER" before the message of an error.
template <typename Read>
auto read_each(const std::vector<FlatTable>& tables, std::string_view what, const Read& read) {
  std::vector<decltype(read(tables[0]))> items;
  for (const FlatTable& table : tables) {
    try {
      items.push_back(read(table));
    } catch (const UserError& error) {
      user_error("{} {}: {}", what, items.size(), error.what());
    }
  }
  return items;
}

std::string read_operator_name(const FlatTable& table) {
  enum Field : uint8_t { kShortCode, kCustomName, kCode = 3 };
  constexpr int32_t kCustom = 32;
  const int32_t code = std::max<int32_t>(table.scalar<uint8_t>(kShortCode), table.scalar<int32_t>(kCode));
  return code == kCustom ? std::string(table.text(kCustomName)) : builtin_name(code);
}

void require_tensor(int64_t index, const Subgraph& graph) {
  if (index < 0 || index >= std::ssize(graph.tensors)) {
    user_error("it refers to tensor {} of {}", index, graph.tensors.size());
  }
}

std::vector<TensorIndex> read_tensor_indices(const FlatTable& table, int field, const Subgraph& graph, bool optional) {
  std::vector<TensorIndex> indices = table.list<TensorIndex>(field);
  for (const TensorIndex index : indices) {
    if (!optional || index != kOmitted) require_tensor(index, graph);
  }
  return indices;
}

class Parser {
 public:
  explicit Parser(const Bytes& file) : file_(file) {}

  Model parse() {
    enum Field : uint8_t { kVersion, kOperatorCodes, kSubgraphs, kDescription, kBuffers, kSignatures = 7 };
    const FlatTable root = FlatTable::root(file_);
    if (const auto version = root.scalar<uint32_t>(kVersion); version != kSchemaVersion) {
      user_error("it has version {} of LiteRT's schema, and only {} is supported", version, kSchemaVersion);
    }
    operator_names_ = read_each(root.tables(kOperatorCodes), "operator code", read_operator_name);
    buffers_ = read_each(root.tables(kBuffers), "buffer", [&](const FlatTable& t) { return read_bytes(t, 0, 1); });
    Model model{.description = root.text(kDescription)};
    model.subgraphs = read_each(root.tables(kSubgraphs), "subgraph", [&](const FlatTable& t) { return read_graph(t); });
    if (model.subgraphs.empty()) user_error("it has no subgraph");
    model.signatures =
        read_each(root.tables(kSignatures), "signature", [&](const FlatTable& t) { return read_signature(t, model); });
    return model;
  }

 private:
  /// Bytes lie in `field`, or in models over 2 GB after the FlatBuffer, by an offset in `far_field` and a size.
  Bytes read_bytes(const FlatTable& table, int field, int far_field) {
    const auto offset = table.scalar<uint64_t>(far_field);
    return offset > 1 ? file_.slice(offset, table.scalar<uint64_t>(far_field + 1)) : table.bytes(field);
  }

  Node read_node(const FlatTable& table, const Subgraph& graph) {
    enum Field : uint8_t { kCode, kInputs, kOutputs, kCustomOptions = 5, kIntermediates = 8, kFarCustomOptions };
    const auto code = table.scalar<uint32_t>(kCode);
    if (code >= operator_names_.size()) user_error("it has operator code {} of {}", code, operator_names_.size());
    Node node{.op_type = operator_names_[code],
              .inputs = read_tensor_indices(table, kInputs, graph, true),
              .outputs = read_tensor_indices(table, kOutputs, graph, false),
              .intermediates = read_tensor_indices(table, kIntermediates, graph, false),
              .settings = read_settings(table),
              .custom_options = read_bytes(table, kCustomOptions, kFarCustomOptions)};
    if (!node.outputs.empty()) node.name = graph.tensors[node.outputs[0]].name;
    return node;
  }

  /// LiteRT's kernels for these give a result the type of their first input, so a file may leave it unset, as F32.
  void infer_unset_types(const std::vector<FlatTable>& tensors, Subgraph& graph) const {
    constexpr std::string_view kKeepType =
        "ADD ADD_N DIV FLOOR_DIV FLOOR_MOD GATHER GATHER_ND MAXIMUM MINIMUM MUL NEG POW SPLIT_V SQUARED_DIFFERENCE SUB "
        "ZEROS_LIKE";
    std::vector<uint8_t> codes;
    for (const FlatTable& table : tensors) codes.push_back(read_type_code(table));
    for (const Node& node : graph.nodes) {
      if (node.inputs.empty() || node.inputs[0] == kOmitted || codes[node.inputs[0]] == 0 ||
          !has_word(kKeepType, node.op_type))
        continue;
      for (const TensorIndex index : node.outputs) {
        if (codes[index] != 0) continue;
        codes[index] = codes[node.inputs[0]];
        graph.tensors[index] = read_tensor(tensors[index], buffers_, codes[index]);
      }
    }
  }

  Subgraph read_graph(const FlatTable& table) {
    enum Field : uint8_t { kTensors, kInputs, kOutputs, kNodes };
    Subgraph graph;
    const std::vector<FlatTable> tensors = table.tables(kTensors);
    graph.tensors =
        read_each(tensors, "tensor", [&](const FlatTable& t) { return read_tensor(t, buffers_, read_type_code(t)); });
    for (const TensorInfo& info : graph.tensors) {
      if (info.blocks) require_tensor(info.blocks->scales, graph);
    }
    graph.inputs = read_tensor_indices(table, kInputs, graph, false);
    graph.outputs = read_tensor_indices(table, kOutputs, graph, false);
    graph.nodes = read_each(table.tables(kNodes), "operator", [&](const FlatTable& t) { return read_node(t, graph); });
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      if (graph.nodes[i].name.empty()) graph.nodes[i].name = isorun::format("#{}", i);
    }
    infer_unset_types(tensors, graph);
    // Each run gives an input its value, whatever the file says of it.
    for (const TensorIndex index : graph.inputs) graph.tensors[index].is_state = false;
    return graph;
  }

  static Signature read_signature(const FlatTable& table, const Model& model) {
    enum Field : uint8_t { kInputs, kOutputs, kName, kSubgraph = 4 };
    const auto number = table.scalar<uint32_t>(kSubgraph);
    if (number >= model.subgraphs.size()) user_error("it refers to subgraph {} of {}", number, model.subgraphs.size());
    const Subgraph& graph = model.subgraphs[number];
    const auto read_port = [&](const FlatTable& port) {
      require_tensor(port.scalar<uint32_t>(1), graph);
      return NamedTensor{port.text(0), port.scalar<TensorIndex>(1)};
    };
    Signature signature{table.text(kName), static_cast<int>(number),
                        read_each(table.tables(kInputs), "input", read_port),
                        read_each(table.tables(kOutputs), "output", read_port)};
    std::multiset<TensorIndex> named;
    for (const NamedTensor& input : signature.inputs) named.insert(input.tensor);
    if (named != std::multiset(graph.inputs.begin(), graph.inputs.end())) {
      user_error("its inputs are not those of subgraph {}", number);
    }
    return signature;
  }

  FlatFile file_;
  std::vector<std::string> operator_names_;
  std::vector<Bytes> buffers_;
};

}  // namespace

Model parse_model(const Bytes& file) { return Parser(file).parse(); }

}  // namespace isorun::compiler::import::litert
