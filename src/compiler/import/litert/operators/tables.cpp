// Hash tables between strings and integers. A model fills each once, from constants.
#include <algorithm>
#include <set>

#include "compiler/import/litert/graph_lowering.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/text.h"

namespace isorun::compiler::import::litert {
namespace {

std::string table_name(const Settings& settings) { return isorun::format("hash table {}", settings.count); }

struct TableContents {
  const TensorInfo& keys;
  const TensorInfo& values;
};

/// Of the table at input 0.
TableContents find_contents(const NodeContext& node) {
  node.input_info(0);
  const std::string& name = node.values()[0].variable;
  for (const Subgraph& graph : node.lowering.model().subgraphs) {
    std::vector<TensorIndex> handles;
    for (const Node& other : graph.nodes) {
      if (other.op_type == "HASHTABLE" && table_name(other.settings) == name)
        handles.insert(handles.end(), other.outputs.begin(), other.outputs.end());
      if (other.op_type != "HASHTABLE_IMPORT" || other.inputs.size() != 3 ||
          std::ranges::count(other.inputs, kOmitted) != 0 || std::ranges::count(handles, other.inputs[0]) == 0) {
        continue;
      }
      const TableContents contents{graph.tensors[other.inputs[1]], graph.tensors[other.inputs[2]]};
      for (const TensorInfo* list : {&contents.keys, &contents.values}) {
        if ((!list->strings && !(list->data && list->type == DType::I64)) || list->shape.size() != 1 ||
            list->shape != contents.keys.shape) {
          user_error("{} must be filled from two constant lists of one length, of strings or i64", name);
        }
      }
      return contents;
    }
  }
  user_error("the hash table is never filled");
}

/// The keys from the last to the first, since of equal ones the first counts.
template <typename Key>
std::vector<Key> reversed_keys(const TensorInfo& keys, FunctionRef<Key(int64_t)> at) {
  std::vector<Key> list;
  for (int64_t i = keys.shape[0]; i-- > 0;) list.push_back(at(i));
  return list;
}

Outputs find_in_table(NodeContext& node) {
  Builder& b = node.builder;
  const TableContents contents = find_contents(node);
  const TensorInfo& keys = contents.keys;
  const TensorInfo& values = contents.values;
  if (node.input_info(1).kind != keys.kind || node.input_info(2).kind != values.kind ||
      node.output_info().kind != values.kind) {
    user_error("its types are not those of the table");
  }
  const Tensor places =
      keys.strings
          ? ops::text_find(b, {node.input(1)},
                           reversed_keys<std::string_view>(keys, [&](int64_t i) { return (*keys.strings)[i]; }))
          : ops::find_keys(b, ops::convert(b, node.input(1), DType::I64),
                           reversed_keys<Bits>(keys, [&](int64_t i) { return keys.data->at(i); }));
  // The default comes last, where a place of -1 reads.
  const auto look_up = [&](const Tensor& listed, const Tensor& fallback) {
    const Tensor last = ops::fill(b, {1}, ops::only_element(b, fallback, "the default"));
    return ops::gather(b, ops::concat(b, {ops::reverse(b, listed, 0), last}, 0), places, 0, ops::Bounds::Unchecked);
  };
  if (!values.strings) return look_up(b.constant(values.data, to_exprs(values.shape)), node.input(2));
  ops::TextPool pool(b);
  const Tensor listed = pool.add(ops::text_constant(b, values.shape, *values.strings));
  const Tensor found = look_up(listed, pool.add({node.input(2)}));
  return pool.strings(found).bytes;
}

Outputs table_size(NodeContext& node) {
  const TensorInfo& keys = find_contents(node).keys;
  std::set<std::string> distinct;
  for (int64_t i = 0; i < keys.shape[0]; ++i)
    distinct.insert(keys.strings ? std::string((*keys.strings)[i]) : std::to_string(keys.data->at(i)));
  return node.builder.from_elements(DType::I64, {1}, {distinct.size()});
}

}  // namespace

void add_tables_operators(Registry& registry) {
  using enum Treatment;
  registry.add("HASHTABLE", Opaque,
               [](NodeContext& node) -> Outputs { return Values{{.variable = table_name(node.settings)}}; });
  registry.add("HASHTABLE_IMPORT", Opaque, [](NodeContext& node) -> Outputs {
    find_contents(node);
    return {};
  });
  registry.add("HASHTABLE_FIND", Opaque, find_in_table);
  registry.add("HASHTABLE_SIZE", Opaque, table_size);
}

}  // namespace isorun::compiler::import::litert
