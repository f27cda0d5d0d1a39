#include "compiler/import/stablehlo/ports.h"

#include <algorithm>

#include "compiler/import/common/input_shapes.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/nodes.h"
#include "compiler/ops/bits.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr const char* kWrapped = "_wrapped_jax_export_main";

/// A string in the dictionary of argument or result `i`, alone or first in a list; or "".
std::string annotation(const Operation& function, std::string_view lists, size_t i, std::string_view key) {
  const Attribute* all = function.attributes.find(lists);
  const Attribute* found = all != nullptr && i < all->items.size() ? all->items[i].find(key) : nullptr;
  return found == nullptr ? "" : found->items.empty() ? found->text : found->items[0].text;
}

/// For dynamic sizes JAX wraps the function in one that tests them, and names the arguments of the inner one alone.
std::string name_in_wrapped(const Module& module, const Operation& function, const Argument& argument) {
  for (const Operation& op : function.regions[0].operations) {
    if (op.name != "func.call" || op.attributes.text_at("callee") != kWrapped) continue;
    const std::vector<Argument>& inner = module.function(kWrapped).regions[0].arguments;
    const size_t place = std::ranges::find(op.operands, argument.value) - op.operands.begin();
    return place < std::min(op.operands.size(), inner.size()) ? inner[place].source_name : "";
  }
  return "";
}

/// The first of `candidates` that is not empty and not yet taken.
void add_name(std::vector<std::string>& names, const std::vector<std::string>& candidates) {
  const auto is_free = [&](const std::string& name) { return !name.empty() && std::ranges::count(names, name) == 0; };
  const auto found = std::ranges::find_if(candidates, is_free);
  std::string name = found == candidates.end() ? candidates.back() : *found;
  while (!is_free(name)) name += '_';
  names.push_back(std::move(name));
}

Value declare_input(Builder& b, InputShapes& shapes, const EqualSizes& equal, const std::string& name,
                    const Type& type) {
  if (type.kind != Type::Kind::Tensor) {
    Value tuple;
    for (const Type& item : type.items) {
      tuple.items.push_back(declare_input(b, shapes, equal, isorun::format("{}.{}", name, tuple.items.size()), item));
    }
    return tuple;
  }
  std::optional<std::vector<Dimension>> declared;
  if (type.shape) {
    declared.emplace();
    for (const int64_t size : *type.shape) declared->push_back({size});
    if (type.is_complex) declared->push_back({2});
  }
  Shape shape;
  try {
    shape = shapes.shape_of(name, declared);
  } catch (const UserError& error) {
    user_error("input \"{}\": {}", name, error.what());
  }
  for (Expr& size : shape) {
    while (!size.is_constant() && equal.contains(size.id())) size = equal.at(size.id());
  }
  const Tensor given =
      b.input({name, std::vector<std::string>(shape.size())}, type.is_complex ? DType::F32 : type.element, shape);
  return type.is_complex ? ops::reinterpret_elements(b, given, DType::U64) : given;
}

void declare_output(Builder& b, const std::string& name, const Value& value) {
  if (value.tensor.defined()) {
    const Tensor shown = value.is_complex ? ops::reinterpret_elements(b, value.tensor, DType::F32) : value.tensor;
    b.output({name, std::vector<std::string>(shown.rank())}, shown);
  }
  for (size_t i = 0; i < value.items.size(); ++i) declare_output(b, isorun::format("{}.{}", name, i), value.items[i]);
}

}  // namespace

std::vector<std::string> argument_names(const Module& module, const Operation& function) {
  std::vector<std::string> names;
  for (const Argument& argument : function.regions[0].arguments) {
    const auto recorded = [&](std::string_view key) { return annotation(function, "arg_attrs", names.size(), key); };
    add_name(names, {recorded("tf_saved_model.index_path"), recorded("jax.arg_info"), argument.source_name,
                     name_in_wrapped(module, function, argument), std::string(argument.name)});
  }
  return names;
}

Values declare_inputs(Builder& b, const Module& module, const Operation& function, const Options& options,
                      const EqualSizes& equal) {
  InputShapes shapes(options, b, false);
  const std::vector<std::string> names = argument_names(module, function);
  Values values;
  for (size_t i = 0; i < names.size(); ++i) {
    const Type& type = function.regions[0].arguments[i].type;
    // JAX can export a function for several platforms, whose forms mean the same.
    const bool picks_platform = annotation(function, "arg_attrs", i, "jax.global_constant") == "_platform_index";
    values.push_back(picks_platform ? b.from_elements(type.element, {}, {0})
                                    : declare_input(b, shapes, equal, names[i], type));
  }
  return values;
}

void declare_outputs(Builder& b, const Operation& function, const Values& results) {
  std::vector<std::string> names;
  for (const Value& result : results) {
    const auto recorded = [&](std::string_view key) { return annotation(function, "res_attrs", names.size(), key); };
    add_name(names, {recorded("tf_saved_model.index_path"), recorded("jax.result_info"),
                     isorun::format("output_{}", names.size())});
    declare_output(b, names.back(), result);
  }
}

EqualSizes find_equal_sizes(const tensor::Function& function) {
  ExprSet input_sizes;
  for (const tensor::ValueId id : function.body.parameters) {
    input_sizes.insert(function.values[id].shape.begin(), function.values[id].shape.end());
  }
  const auto is_input_size = [&](const Expr& size) { return input_sizes.contains(size); };
  EqualSizes equal;
  for (const tensor::Node& node : function.body.nodes) {
    const auto* check = node.as<tensor::Check>();
    if (check == nullptr) continue;
    Exprs pair = collect(check->condition, ExprKind::Symbol);
    if (pair.size() != 2 || check->condition != eq(pair[0], pair[1]) || !std::ranges::all_of(pair, is_input_size))
      continue;
    for (Expr& size : pair) {
      while (equal.contains(size.id())) size = equal.at(size.id());
    }
    std::ranges::sort(pair, {}, &Expr::id);
    if (pair[0] != pair[1]) equal[pair[1].id()] = pair[0];
  }
  return equal;
}

}  // namespace isorun::compiler::import::stablehlo
