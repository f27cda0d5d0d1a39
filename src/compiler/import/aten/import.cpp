#include "compiler/import/aten/import.h"

#include "compiler/import/aten/ports.h"
#include "compiler/import/aten/registry.h"
#include "compiler/import/common/errors.h"
#include "compiler/import/common/specializations.h"

namespace isorun::compiler::import {
namespace aten {
namespace {

class Importer {
 public:
  Importer(const Bytes& file, const Options& options) : options_(options) {
    std::optional<Archive> archive = io::is_zip(file) ? std::optional(Archive(file)) : std::nullopt;
    text_ = archive ? archive->graph() : file;
    source_ = parse_program(text_in(text_));
    require_supported_operators(source_);
    check_options(source_, options);
    weights_ = archive ? read_weights(source_, *archive, options) : declare_weights(source_, options);
  }

  tensor::Program lower() {
    program_.metadata = {{"format", "pytorch"}, {"producer", "pytorch " + source_.torch_version}};
    for (const Node* node : source_.nodes) program_.origins.push_back({node->name, node->target});
    program_.parameters = weights_.parameters;
    add_specializations([&](bool speculate) { return add_specialization(speculate); });
    if (!state_.empty()) program_.metadata.emplace_back("variables", join(state_, " "));
    return std::move(program_);
  }

  std::optional<Outline> outline() {
    if (weights_.parameters.empty()) return std::nullopt;
    Hash hash = hash_bytes(text_.span());
    for (const auto& [name, stored] : weights_.by_name) hash = combine(hash, stored.data->key());
    return Outline{hash, std::move(weights_.parameters)};
  }

 private:
  /// Only lowering shows which weights the graph changes. If any does, it is made a variable for a second pass.
  bool add_specialization(bool speculate) {
    tensor::Function function{"main"};
    Builder builder(function, speculate);
    Lowering lowering(builder, program_.variables);
    Ports ports(source_, weights_, program_.variables, lowering);
    ports.declare_outputs(lowering.lower(*source_.graph, ports.declare_inputs(options_)));
    const size_t known = state_.size();
    for (const std::string& name : ports.changed_weights()) {
      if (!state_.insert(name).second) continue;
      const auto& [data, shape] = weights_.by_name.at(name);
      program_.variables.push_back({name, {data->type(), {shape.begin(), shape.end()}, data}});
    }
    if (state_.size() > known) return add_specialization(speculate);
    return program_.functions.emplace_back(std::move(function)).assumptions.empty();
  }

  const Options& options_;
  Bytes text_;
  Program source_;
  Weights weights_;
  std::set<std::string> state_;
  tensor::Program program_;
};

}  // namespace
}  // namespace aten

bool is_aten(const Bytes& model) { return io::is_zip(model) || aten::text_in(model).starts_with("{\"graph_module\""); }

tensor::Program import_aten(const Bytes& model, const Options& options) {
  return naming_the_file(options.path, [&] { return aten::Importer(model, options).lower(); });
}

std::optional<Outline> outline_aten(const Bytes& model, const Options& options) {
  if (!io::is_zip(model) || !binds_at_load(model.size(), options)) return std::nullopt;
  return naming_the_file(options.path, [&] { return aten::Importer(model, options).outline(); });
}

}  // namespace isorun::compiler::import
