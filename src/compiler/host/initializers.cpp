#include "compiler/host/initializers.h"

#include <algorithm>
#include "compiler/host/host_program.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"

namespace isorun::compiler::host {
namespace {

using tensor::ConstantPtr;
using tensor::ValueId;

/// Turns a recipe into a function of flat tensors, and its steps.
class RecipeLowering {
 public:
  explicit RecipeLowering(std::span<const tensor::Parameter> parameters) : parameters_(parameters) {}

  module::Function write(const ConstantPtr& recipe, KernelTable& kernels, WeightTable& weights) {
    function_.name = "initializer";
    function_.body.results = {value_of(recipe)};
    function_.outputs.push_back({"weight"});
    return write_host_program(function_, steps_, kernels, weights);
  }

 private:
  ValueId value_of(const ConstantPtr& data) {
    if (const auto found = values_.find(data->key()); found != values_.end()) return found->second;
    const ValueId id = values_[data->key()] = tensor::add_value(function_, data->type(), {data->elements()});
    if (data->is_known()) {
      function_.values[id].constant = data;
    } else if (data->parameter_number() >= 0) {
      function_.body.parameters.push_back(id);
      function_.inputs.push_back({parameters_[data->parameter_number()].name});
    } else {
      add_step(*data, id);
    }
    return id;
  }

  void add_step(const tensor::Constant& recipe, ValueId result) {
    fusion::Step step{.node = &map_, .buffers = {result}, .defines = {result}};
    group::Rows rows{.buffers = {{recipe.type(), recipe.elements()}}, .axes = recipe.axes()};
    const Expr element = transform(recipe.element(), ExprKind::Load, [&](const Expr& e) {
      const ConstantPtr& source = recipe.sources()[e.id()];
      const ValueId id = value_of(source);
      const auto buffer = std::ranges::find(step.buffers, id) - step.buffers.begin();
      if (buffer == std::ssize(step.buffers)) {
        step.buffers.push_back(id);
        rows.buffers.push_back({source->type(), source->elements(), source->is_known()});
      }
      const Expr is_read = e.predicate() & in_range(e.position()[0], source->elements());
      return bitcast(e.type(), load(buffer, source->type(), e.position(), is_read));
    });
    rows.stages.push_back({.stores = {{0, linearize(rows.axes, extents_of(rows.axes)), element}}});
    step.group = std::move(rows);
    steps_.push_back(std::move(step));
  }

  std::span<const tensor::Parameter> parameters_;
  tensor::Function function_;
  /// Says what kind of work each step is.
  const tensor::Node map_{tensor::Map{}};
  std::vector<fusion::Step> steps_;
  std::unordered_map<Hash, ValueId, HashHasher> values_;
};

}  // namespace

std::vector<module::Initializer> write_initializers(std::span<const tensor::Parameter> parameters, KernelTable& kernels,
                                                    WeightTable& weights) {
  std::vector<module::Initializer> initializers;
  for (const auto& [place, recipe] : weights.take_computed()) {
    if (recipe->elements() > 0)
      initializers.push_back({place, RecipeLowering(parameters).write(recipe, kernels, weights)});
  }
  return initializers;
}

}  // namespace isorun::compiler::host
