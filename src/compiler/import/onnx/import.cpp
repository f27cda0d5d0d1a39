#include "compiler/import/onnx/import.h"

#include "compiler/import/common/specializations.h"
#include "compiler/import/onnx/annotate.h"
#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/import/onnx/metadata.h"
#include "compiler/import/onnx/node_order.h"
#include "compiler/import/onnx/parameters.h"
#include "compiler/import/onnx/parser.h"
#include "compiler/import/onnx/ports.h"
#include "compiler/import/onnx/random_state.h"
#include "compiler/import/onnx/support.h"

namespace isorun::compiler::import {
namespace onnx {
namespace {

/// Before this version of the format, every initializer had to be listed as an input.
constexpr int64_t kFirstIrWithDefaults = 4;

void number_nodes(Graph& graph, std::vector<tensor::Origin>& origins) {
  for (Node& node : graph.nodes) {
    node.origin = static_cast<int>(origins.size());
    origins.push_back({std::string(node.name), std::string(node.op_type)});
    for (Attribute& attribute : node.attributes) {
      for (Graph& subgraph : attribute.graphs) number_nodes(subgraph, origins);
    }
  }
}

/// Appends one specialization, and says whether it serves inputs of every size.
bool add_specialization(const Model& model, const Options& options, Specialization specialization,
                        tensor::Program& program) {
  tensor::Function function{"main"};
  Builder builder(function, specialization.speculate);
  Ports ports(model.graph, options, specialization, builder);
  ports.declare_outputs(GraphLowering(model, builder).lower_main(ports.declare_inputs()));
  const bool is_general = function.assumptions.empty() && !ports.shares_sizes();
  program.functions.push_back(std::move(function));
  return is_general;
}

tensor::Program import_model(const Bytes& file, const Options& options) {
  Model model = parse_model(file, options);
  link_calls(model);
  require_supported_operators(model);
  check_options(model.graph, options);

  tensor::Program program;
  program.metadata = metadata_of(model);
  program.parameters = take_parameters(model.graph, options);
  sort_nodes(model.graph);
  find_destinies(model.graph);
  number_nodes(model.graph, program.origins);
  for (Function& function : model.functions) {
    sort_nodes(function.body);
    find_destinies(function.body);
    number_nodes(function.body, program.origins);
  }

  add_specializations(
      [&](bool speculate) { return add_specialization(model, options, {.speculate = speculate}, program); });
  if (model.ir_version >= kFirstIrWithDefaults && has_default_inputs(model.graph)) {
    try_add_specialization([&] { return add_specialization(model, options, {.takes_defaults = true}, program); });
  }
  declare_random_state(program);
  return program;
}

std::optional<Outline> outline_model(const Bytes& file, const Options& options) {
  Model model = parse_model(file, options);
  std::vector<tensor::Parameter> parameters = take_parameters(model.graph, options);
  if (parameters.empty()) return std::nullopt;
  const Hash hash = hash_without_parameters(model, parameters);
  return Outline{hash, std::move(parameters)};
}

auto naming_the_file(auto read, const Bytes& model, const Options& options) {
  try {
    return read(model, options);
  } catch (const UserError& error) {
    user_error("{}: {}", options.path.empty() ? "model" : options.path, error.what());
  }
}

}  // namespace
}  // namespace onnx

tensor::Program import_onnx(const Bytes& model, const Options& options) {
  return onnx::naming_the_file(onnx::import_model, model, options);
}

std::optional<Outline> outline_onnx(const Bytes& model, const Options& options) {
  return onnx::naming_the_file(onnx::outline_model, model, options);
}

}  // namespace isorun::compiler::import
