// Branches, loops, calls and the variables that they name.
#include "compiler/ops/control_flow.h"

#include "compiler/import/litert/graph_lowering.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::litert {
namespace {

const Subgraph& subgraph(const NodeContext& node, int which) {
  return node.lowering.subgraph(node.settings.subgraphs[which]);
}

const Tensor& as_tensor(const Value& value) {
  if (!value.tensor.defined()) user_error("a subgraph gives a resource that it was not given");
  return value.tensor;
}

Outputs branch(NodeContext& node) {
  const Expr condition = ops::read_condition(node.builder, node.input(0));
  const Values arguments(node.values().begin() + 1, node.values().end());
  const auto side = [&](int which) {
    Tensors results;
    for (const Value& value : node.lowering.lower(subgraph(node, which), arguments))
      results.push_back(as_tensor(value));
    return results;
  };
  return node.builder.branch(condition, [&] { return side(0); }, [&] { return side(1); });
}

/// What stays the same from trip to trip is not carried, so that constants remain constants. Counters are carried by
/// the host, so that a counted loop never waits for the device.
class Loop {
 public:
  explicit Loop(const NodeContext& node) : node_(node), b_(node.builder), body_(subgraph(node, 1)) {
    if (body_.inputs.size() != node.input_count() || body_.outputs.size() != node.input_count()) {
      user_error("it has {} inputs, and its body takes {} and gives {}", node.input_count(), body_.inputs.size(),
                 body_.outputs.size());
    }
    for (size_t i = 0; i < node.input_count(); ++i) {
      const Tensor& first = node.values()[i].tensor;
      if (!first.defined() || body_.inputs[i] == body_.outputs[i]) continue;
      const bool counts = first.type == DType::I32 && first.elements().as_int() == 1 && b_.known_elements(first);
      (counts ? counters_ : tensors_).push_back(i);
    }
  }

  Values lower() const {
    const auto proceed = [](const Exprs& sizes) { return ne(sizes.back(), 0); };
    const auto trip = [&](const tensor::LoopState& now) {
      return state_of(node_.lowering.lower(body_, values_of(now)));
    };
    return values_of(b_.loop(state_of(node_.values()), proceed, trip));
  }

 private:
  /// The sizes are the counters, and then whether the loop goes on.
  tensor::LoopState state_of(const Values& values) const {
    tensor::LoopState state;
    for (const size_t i : tensors_) state.tensors.push_back(as_tensor(values[i]));
    for (const size_t i : counters_) {
      ops::require_type(as_tensor(values[i]), DType::I32, "a counter");
      ops::require_shape(b_, values[i].tensor, node_.input(i).shape, "a counter");
      state.sizes.push_back(b_.read_ints(values[i].tensor)[0]);
    }
    const Values verdict = node_.lowering.lower(subgraph(node_, 0), values);
    if (verdict.size() != 1) user_error("its condition has {} outputs", verdict.size());
    state.sizes.push_back(select(ops::read_condition(b_, as_tensor(verdict[0])), 1, 0));
    return state;
  }

  Values values_of(const tensor::LoopState& state) const {
    Values values = node_.values();
    for (size_t k = 0; k < tensors_.size(); ++k) values[tensors_[k]].tensor = state.tensors[k];
    for (size_t k = 0; k < counters_.size(); ++k) {
      Tensor& counter = values[counters_[k]].tensor;
      counter = b_.from_elements(DType::I32, counter.shape, {state.sizes[k]});
    }
    return values;
  }

  const NodeContext& node_;
  Builder& b_;
  const Subgraph& body_;
  /// Places among the inputs.
  std::vector<size_t> tensors_;
  std::vector<size_t> counters_;
};

std::string variable_name(const Settings& settings) {
  if (!settings.container.empty()) return isorun::format("{}/{}", settings.container, settings.name);
  return settings.name.empty() ? "variable" : std::string(settings.name);
}

const std::string& named_variable(const NodeContext& node) {
  const TensorInfo& info = node.input_info(0);
  if (info.kind != TensorInfo::Kind::Resource) user_error("input 0 (\"{}\") must be a resource", info.name);
  return node.values()[0].variable;
}

Outputs read_variable(NodeContext& node) {
  Variables& variables = node.lowering.variables;
  const TensorInfo& declared = node.output_info();
  return variables.read(node.builder, variables.named(named_variable(node), declared.type, to_exprs(declared.shape)));
}

Outputs assign_variable(NodeContext& node) {
  Variables& variables = node.lowering.variables;
  const Tensor& value = node.input(1);
  variables.write(node.builder, variables.named(named_variable(node), value.type, value.shape), value);
  return {};
}

/// If `graph` only assigns constants to variables, makes those their initial values.
bool fold_initializer(const Subgraph& graph, Variables& variables) {
  std::map<TensorIndex, std::string> handles;
  std::vector<std::pair<std::string, const TensorInfo*>> initial;
  for (const Node& node : graph.nodes) {
    if (node.op_type == "VAR_HANDLE" && node.outputs.size() == 1) {
      handles[node.outputs[0]] = variable_name(node.settings);
      continue;
    }
    const bool assigns = node.op_type == "ASSIGN_VARIABLE" && node.inputs.size() == 2 && node.inputs[1] != kOmitted;
    if (!assigns || !handles.contains(node.inputs[0]) || !graph.tensors[node.inputs[1]].data) return false;
    initial.emplace_back(handles[node.inputs[0]], &graph.tensors[node.inputs[1]]);
  }
  for (const auto& [name, constant] : initial) variables.set_initial(name, *constant);
  return true;
}

/// Any other subgraph runs behind a flag, which a reset of the variables clears too.
Outputs call_once(NodeContext& node) {
  Builder& b = node.builder;
  Variables& variables = node.lowering.variables;
  if (fold_initializer(subgraph(node, 0), variables)) return {};
  const int has_run =
      variables.named(isorun::format("subgraph {} has run", node.settings.subgraphs[0]), DType::Bool, {});
  const auto first_time = [&] {
    node.lowering.lower(subgraph(node, 0), {});
    variables.write(b, has_run, ops::fill(b, {}, boolean(true)));
    return Tensors();
  };
  return b.branch(ops::read_condition(b, variables.read(b, has_run)), [] { return Tensors(); }, first_time);
}

}  // namespace

void add_control_flow_operators(Registry& registry) {
  using enum Treatment;
  registry.add("IF", Opaque, branch);
  registry.add("WHILE", Opaque, [](NodeContext& node) -> Outputs { return Loop(node).lower(); });
  registry.add("STABLEHLO_COMPOSITE", Opaque,
               [](NodeContext& node) -> Outputs { return node.lowering.lower(subgraph(node, 0), node.values()); });
  registry.add("CALL_ONCE", Opaque, call_once);
  registry.add("VAR_HANDLE", Opaque,
               [](NodeContext& node) -> Outputs { return Values{{.variable = variable_name(node.settings)}}; });
  registry.add("READ_VARIABLE", Opaque, read_variable);
  registry.add("ASSIGN_VARIABLE", Opaque, assign_variable);
}

}  // namespace isorun::compiler::import::litert
