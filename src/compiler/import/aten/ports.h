#pragma once

#include <set>

#include "compiler/import/aten/lowering.h"
#include "compiler/import/aten/weights.h"

namespace isorun::compiler::import::aten {

/// The inputs, weights, variables and outputs of one specialization. A complex input or output is passed as F32 pairs.
class Ports {
 public:
  /// Weights are read from those of `variables` that have their name.
  Ports(const Program& program, const Weights& weights, const std::vector<tensor::Variable>& variables,
        Lowering& lowering)
      : program_(program), weights_(weights), variables_(variables), lowering_(lowering), b_(lowering.b) {}

  /// The arguments of the main graph. Their sizes are checked against the program's ranges and guards.
  const Values& declare_inputs(const Options& options);
  /// An input that the graph changes is given back as "NAME_updated".
  void declare_outputs(const Values& results);

  /// The weights that the graph changes, once the outputs are declared. Each must be a variable.
  const std::set<std::string>& changed_weights() const { return changed_weights_; }

 private:
  Value weight(const std::string& name);
  int variable_number(const std::string& name) const;
  void define_symbols();
  void solve_for_symbol(const Size& declared, const Expr& size);
  void check_ranges();
  void check_guard(const std::string& guard);
  Expr value_at(const std::string& path) const;
  size_t input_called(const Role& output) const;
  void add_output(std::string name, const Tensor& value, const TensorType* type);

  const Program& program_;
  const Weights& weights_;
  const std::vector<tensor::Variable>& variables_;
  Lowering& lowering_;
  Builder& b_;
  Values arguments_;
  /// The places of the user's inputs among `arguments_`.
  std::vector<size_t> users_;
  std::set<std::string> output_names_;
  std::set<std::string> changed_weights_;
};

/// Refuses options that name an input or a dimension which the program lacks.
void check_options(const Program& program, const Options& options);

}  // namespace isorun::compiler::import::aten
