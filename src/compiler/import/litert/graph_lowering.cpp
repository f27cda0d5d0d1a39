#include "compiler/import/litert/graph_lowering.h"

#include "compiler/import/common/limits.h"
#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/import/litert/strings.h"
#include "compiler/ops/text.h"

namespace isorun::compiler::import::litert {
namespace {

std::string describe(const Node& node) { return isorun::format("node \"{}\" ({})", node.name, node.op_type); }

/// Operators rely on each tensor having the type that the file declares.
void require_declared_type(const TensorInfo& info, const Value& value) {
  require_usable(info);
  if (info.is_state) user_error("tensor \"{}\" is a variable, and cannot be given a value here", info.name);
  if ((info.kind == TensorInfo::Kind::Resource) == value.tensor.defined()) {
    user_error("tensor \"{}\" mixes up a resource and a tensor", info.name);
  }
  if (value.tensor.defined() && value.tensor.type != (info.is_text() ? DType::U8 : info.type)) {
    user_error("tensor \"{}\" is declared as {}, but is {}", info.name, to_string(info.type),
               to_string(value.tensor.type));
  }
}

Outputs lower_operator(const Operator& entry, NodeContext& node) {
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.has_input(i) || entry.treatment == Treatment::Opaque) continue;
    if (node.input_info(i).kind == TensorInfo::Kind::Complex) user_error("complex numbers are not supported here");
    if (entry.treatment == Treatment::Real) node.replace_input(i, real_input(node, i));
  }
  Outputs outputs = node.reading_all([&] { return entry.lower(node); });
  if (entry.treatment == Treatment::Real) outputs.values[0].tensor = as_output(node, outputs.values[0].tensor);
  return outputs;
}

}  // namespace

void require_usable(const TensorInfo& info) {
  if (!info.refusal.empty()) user_error("tensor \"{}\": {}", info.name, info.refusal);
}

const Subgraph& GraphLowering::subgraph(int32_t number) const {
  if (number < 0 || number >= std::ssize(model_.subgraphs)) {
    user_error("it refers to subgraph {} of {}", number, model_.subgraphs.size());
  }
  return model_.subgraphs[number];
}

Values GraphLowering::lower(const Subgraph& graph, const Values& arguments, const std::vector<TensorIndex>& wanted) {
  const Level level(depth_);
  if (arguments.size() != graph.inputs.size()) {
    user_error("a subgraph has {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  }
  Values known(graph.tensors.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    require_declared_type(graph.tensors[graph.inputs[i]], arguments[i]);
    known[graph.inputs[i]] = arguments[i];
  }
  for (const Node& node : graph.nodes) {
    count_lowered_node(lowered_nodes_);
    builder.set_origin(node.origin, describe(node));
    try {
      lower_node(graph, node, known);
    } catch (const NodeError&) {
      throw;
    } catch (const UserError& error) {
      throw NodeError(isorun::format("{}: {}", describe(node), error.what()));
    }
  }
  Values results;
  for (const TensorIndex index : wanted) results.push_back(find(graph, known, index));
  return results;
}

Value GraphLowering::find(const Subgraph& graph, Values& known, TensorIndex index) {
  const TensorInfo& info = graph.tensors[index];
  Value& value = known[index];
  if (value.tensor.defined() || !value.variable.empty()) return value;
  require_usable(info);
  if (info.is_state) return {variables.read(builder, variables.of_state(info))};
  if (info.strings) return value = {ops::text_constant(builder, info.shape, *info.strings).bytes};
  if (!info.data) {
    user_error("tensor {} (\"{}\") has no value yet: the graph has a cycle, is out of order or lacks a weight", index,
               info.name);
  }
  return value = {builder.constant(info.data, to_exprs(info.shape))};
}

void GraphLowering::lower_node(const Subgraph& graph, const Node& node, Values& known) {
  Values inputs;
  for (const TensorIndex index : node.inputs) inputs.push_back(index == kOmitted ? Value() : find(graph, known, index));
  NodeContext context(*this, graph, node, std::move(inputs));
  const Operator& entry = *Registry::built_in().find(node.op_type);
  const Values outputs = lower_with_strings(context, [&] { return lower_operator(entry, context); }).values;
  if (outputs.size() != node.outputs.size()) {
    user_error("it gives {} outputs, and the file lists {}", outputs.size(), node.outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    require_declared_type(graph.tensors[node.outputs[i]], outputs[i]);
    known[node.outputs[i]] = outputs[i];
  }
}

}  // namespace isorun::compiler::import::litert
