#include "compiler/import/litert/import.h"

#include <algorithm>

#include "compiler/import/common/errors.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/import/common/specializations.h"
#include "compiler/import/litert/graph_lowering.h"
#include "compiler/import/litert/registry.h"

namespace isorun::compiler::import {
namespace litert {
namespace {

void require_supported_operators(const Model& model) {
  Unsupported unsupported;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (!Registry::built_in().find(node.op_type)) unsupported[node.op_type].push_back(node.name);
    }
  }
  refuse_unsupported(unsupported);
}

/// The first subgraph as LiteRT's interpreter shows it, then the signatures. A signature called "main" replaces it.
std::vector<Signature> entry_points(const Model& model) {
  const Subgraph& first = model.subgraphs[0];
  std::vector<Signature> entries{{"main"}};
  for (const TensorIndex index : first.inputs) entries[0].inputs.push_back({first.tensors[index].name, index});
  for (const TensorIndex index : first.outputs) entries[0].outputs.push_back({first.tensors[index].name, index});
  for (const Signature& signature : model.signatures) {
    const auto same = std::ranges::find(entries, signature.name, &Signature::name);
    if (same != entries.end()) {
      *same = signature;
    } else if (!signature.name.empty()) {
      entries.push_back(signature);
    }
  }
  return entries;
}

/// The file has no names for dynamic dimensions, so each is named after its place.
std::string dimension_name(size_t place, size_t rank) {
  return place == 0 && rank > 1 ? "batch" : isorun::format("dim{}", place);
}

std::vector<std::string> dimension_names(const TensorInfo& info) {
  std::vector<std::string> names(info.shape.size());
  for (size_t d = 0; d < names.size(); ++d) {
    if (info.dynamic_shape[d] < 0) names[d] = dimension_name(d, names.size());
  }
  return names;
}

void check_names(const Model& model, const std::vector<Signature>& entries, const Options& options) {
  std::set<std::string_view> inputs;
  std::set<std::string> dimensions;
  for (const Signature& entry : entries) {
    for (const NamedTensor& input : entry.inputs) {
      inputs.insert(input.name);
      for (std::string& name : dimension_names(model.subgraphs[entry.subgraph].tensors[input.tensor])) {
        if (!name.empty()) dimensions.insert(std::move(name));
      }
    }
  }
  check_options(options, inputs, {dimensions.begin(), dimensions.end()});
}

/// Appends one specialization of an entry point.
class Specialization {
 public:
  Specialization(const Model& model, const Signature& entry, const Options& options, bool speculate)
      : model_(model),
        entry_(entry),
        graph_(model.subgraphs[entry.subgraph]),
        function_{std::string(entry.name)},
        builder_(function_, speculate),
        shapes_(options, builder_, speculate) {}

  /// Says whether it serves all the inputs that lie on its side of the `ranks`.
  bool add_to(tensor::Program& program, Variables& variables, RankChoices& ranks) {
    const size_t earlier = ranks.count();
    Values arguments(graph_.inputs.size());
    for (const NamedTensor& input : entry_.inputs) {
      const auto place = std::ranges::find(graph_.inputs, input.tensor) - graph_.inputs.begin();
      arguments[place].tensor = declare_input(input);
    }
    std::vector<TensorIndex> wanted;
    for (const NamedTensor& output : entry_.outputs) wanted.push_back(output.tensor);
    const Values results = GraphLowering(model_, builder_, variables, ranks).lower(graph_, arguments, wanted);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& result = results[i].tensor;
      const std::string name = port_name(entry_.outputs[i], "output", function_.outputs);
      const bool is_text = graph_.tensors[wanted[i]].is_text();
      builder_.output({.name = name,
                       .dimension_names = std::vector<std::string>(result.rank() - (is_text ? 1 : 0)),
                       .is_text = is_text},
                      result);
    }
    const bool is_general = function_.assumptions.size() == ranks.count() - earlier && !shapes_.shares_sizes();
    program.functions.push_back(std::move(function_));
    return is_general;
  }

 private:
  /// A name that is missing, as in a stripped file, or repeated becomes the likes of "input_1".
  std::string port_name(const NamedTensor& port, std::string_view kind, const std::vector<tensor::Port>& before) const {
    const TensorInfo& info = graph_.tensors[port.tensor];
    require_usable(info);
    if (info.kind != TensorInfo::Kind::Numbers && !info.is_text()) {
      user_error("{} \"{}\" is complex or a resource, which only tensors inside the model may be", kind, port.name);
    }
    const bool is_taken = std::ranges::count(before, port.name, &tensor::Port::name) > 0;
    return port.name.empty() || is_taken ? isorun::format("{}_{}", kind, before.size()) : std::string(port.name);
  }

  Tensor declare_input(const NamedTensor& input) {
    const TensorInfo& info = graph_.tensors[input.tensor];
    const tensor::Port port{.name = port_name(input, "input", function_.inputs),
                            .dimension_names = dimension_names(info),
                            .is_text = info.is_text()};
    std::vector<Dimension> dimensions;
    for (size_t d = 0; d < info.shape.size(); ++d) {
      dimensions.push_back({info.dynamic_shape[d], port.dimension_names[d], info.shape[d] > 1 ? info.shape[d] : 0});
    }
    try {
      Shape shape = shapes_.shape_of(input.name, dimensions);
      if (port.is_text) shape.push_back(builder_.input_size(kTypicalStringBytes));
      return builder_.input(port, port.is_text ? DType::U8 : info.type, shape);
    } catch (const UserError& error) {
      user_error("input \"{}\": {}", port.name, error.what());
    }
  }

  const Model& model_;
  const Signature& entry_;
  const Subgraph& graph_;
  tensor::Function function_;
  Builder builder_;
  InputShapes shapes_;
};

tensor::Program import_model(const Bytes& file, const Options& options) {
  Model model = parse_model(file);
  require_supported_operators(model);
  const std::vector<Signature> entries = entry_points(model);
  check_names(model, entries, options);

  tensor::Program program;
  program.metadata.emplace_back("format", "litert");
  if (!model.description.empty()) program.metadata.emplace_back("producer", model.description);
  for (Subgraph& graph : model.subgraphs) {
    for (Node& node : graph.nodes) {
      node.origin = static_cast<int>(program.origins.size());
      program.origins.push_back({node.name, node.op_type});
    }
  }
  Variables variables(program.variables);
  for (const Signature& entry : entries) {
    add_for_likely_ranks(options, [&](RankChoices& ranks) {
      add_specializations([&](bool speculate) {
        return Specialization(model, entry, options, speculate).add_to(program, variables, ranks);
      });
    });
  }
  return program;
}

}  // namespace
}  // namespace litert

tensor::Program import_litert(const Bytes& model, const Options& options) {
  try {
    return litert::import_model(model, options);
  } catch (const UserError& error) {
    user_error("{}: {}", options.path.empty() ? "model" : options.path, error.what());
  }
}

}  // namespace isorun::compiler::import
