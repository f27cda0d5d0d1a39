#include "compiler/import/onnx/import.h"

#include "compiler/import/common/errors.h"
#include "compiler/import/common/specializations.h"
#include "compiler/import/generation/decoder_settings.h"
#include "compiler/import/onnx/annotate.h"
#include "compiler/import/onnx/decoder.h"
#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/import/onnx/joined_products.h"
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

/// Appends one specialization, and says whether it serves all the inputs that lie on its side of the `ranks`.
bool add_specialization(const Model& model, const Options& options, Specialization specialization, RankChoices& ranks,
                        tensor::Program& program) {
  tensor::Function function{"main"};
  Builder builder(function, specialization.speculate);
  Ports ports(model.graph, options, specialization, builder);
  const size_t earlier = ranks.count();
  ports.declare_outputs(GraphLowering(model, builder, ranks).lower_main(ports.declare_inputs()));
  const bool is_general = function.assumptions.size() == ranks.count() - earlier && !ports.shares_sizes();
  program.functions.push_back(std::move(function));
  return is_general;
}

void add_for_input_rank(const Model& model, const Options& options, int guessed_rank, tensor::Program& program) {
  add_for_likely_ranks(options, [&](RankChoices& ranks) {
    const auto add = [&](bool speculate, bool takes_defaults) {
      return add_specialization(model, options, {speculate, takes_defaults, guessed_rank}, ranks, program);
    };
    add_specializations([&](bool speculate) { return add(speculate, false); });
    if (model.ir_version >= kFirstIrWithDefaults && has_default_inputs(model.graph)) {
      try_add_specialization([&] { return add(false, true); });
    }
  });
}

/// Appends a specialization that serves no run, and only tells the caller of the ports.
void add_signature(const Model& model, const Options& options, tensor::Program& program) {
  tensor::Function function{"main"};
  Builder builder(function);
  Ports ports(model.graph, options, {.takes_defaults = model.ir_version >= kFirstIrWithDefaults, .guessed_rank = 1},
              builder);
  ports.declare_inputs();
  ports.declare_outputs(ports.placeholder_outputs());
  function.assumptions.push_back(boolean(false));
  program.functions.push_back(std::move(function));
}

/// Gives all the inputs that have no rank the same one. A caller who can compile again needs only one guess.
void add_for_guessed_ranks(const Model& model, const Options& options, tensor::Program& program) {
  constexpr int kLikelyRanks[] = {2, 4, 3, 1, 0};
  std::string failure;
  for (const int rank : kLikelyRanks) {
    try {
      add_for_input_rank(model, options, rank, program);
      if (options.compiles_on_demand) return;
    } catch (const LimitError&) {
      throw;
    } catch (const UserError& error) {
      if (failure.empty()) failure = isorun::format("with rank {}, {}", rank, error.what());
    }
  }
  if (!program.functions.empty()) return;
  if (options.compiles_on_demand) return add_signature(model, options, program);
  user_error(
      "the model does not give the rank of every input, and no likely one is valid; say --shape INPUT=1x3x224x224 or "
      "the like ({})",
      failure);
}

tensor::Program import_model(const Bytes& file, const Options& options) {
  Model model = parse_model(file, options);
  link_calls(model);
  require_supported_operators(model, options);
  if (options.entries == Entries::Generate) {
    import::check_options(options, {}, {"batch", "context"});
  } else {
    check_options(model.graph, options);
  }

  tensor::Program program;
  program.metadata = metadata_of(model);
  program.parameters = take_parameters(model.graph, options);
  sort_nodes(model.graph);
  std::deque<std::string> added_names;
  if (options.entries == Entries::Generate) join_products(model, added_names);
  find_destinies(model.graph);
  number_nodes(model.graph, program.origins);
  for (Function& function : model.functions) {
    sort_nodes(function.body);
    find_destinies(function.body);
    number_nodes(function.body, program.origins);
  }

  if (options.entries == Entries::Generate) {
    add_decoder_entry(model, options, program);
  } else if (has_unranked_inputs(model.graph, options)) {
    add_for_guessed_ranks(model, options, program);
  } else {
    add_for_input_rank(model, options, -1, program);
  }
  declare_random_state(program);
  return program;
}

std::optional<Outline> outline_model(const Bytes& file, const Options& options) {
  Model model = parse_model(file, options);
  std::vector<tensor::Parameter> parameters = take_parameters(model.graph, options);
  if (parameters.empty()) return std::nullopt;
  Hash hash = hash_without_parameters(model, parameters);
  if (options.entries == Entries::Generate) hash = combine(hash, read_decoder_settings(options).hash);
  return Outline{hash, std::move(parameters)};
}

}  // namespace
}  // namespace onnx

tensor::Program import_onnx(const Bytes& model, const Options& options) {
  return naming_the_file(options.path, [&] {
    try {
      return onnx::import_model(model, options);
    } catch (const onnx::RefusedNode& refused) {
      if (options.on_refused_node) options.on_refused_node(refused.node, refused.reason);
      throw;
    }
  });
}

std::optional<Outline> outline_onnx(const Bytes& model, const Options& options) {
  return naming_the_file(options.path, [&] { return onnx::outline_model(model, options); });
}

}  // namespace isorun::compiler::import
