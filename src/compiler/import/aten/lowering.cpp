#include "compiler/import/aten/lowering.h"

#include <algorithm>

#include "compiler/import/aten/complex.h"
#include "compiler/import/aten/registry.h"
#include "compiler/import/common/limits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {

std::string describe(const Node& node) {
  return without_braces(
      format("node \"{}\" ({}{}{})", node.name, node.target, node.source.empty() ? "" : ", at ", node.source));
}

std::string without_braces(std::string text) {
  std::ranges::replace(text, '{', '(');
  std::ranges::replace(text, '}', ')');
  return text;
}

Value Scope::find(const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Kind::None:
    case Argument::Kind::Text: return {};
    case Argument::Kind::Integer: return Expr(argument.integer);
    case Argument::Kind::Real: return constant(DType::F64, argument.real);
    case Argument::Kind::Flag: return boolean(argument.integer != 0);
    case Argument::Kind::Name: break;
    case Argument::Kind::Other: user_error("an argument of kind \"{}\" is not supported", argument.text);
    default: user_error("a list or a graph is given for a single value");
  }
  const auto found = values.find(argument.text);
  if (found == values.end())
    user_error("\"{}\" is not defined, or only a backward pass would compute it", argument.text);
  return found->second;
}

Values Lowering::lower(const Graph& graph, const Values& arguments) {
  const Level level(depth_);
  if (arguments.size() != graph.inputs.size()) {
    user_error("a graph of {} inputs is given {}", graph.inputs.size(), arguments.size());
  }
  Scope scope{graph};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (graph.inputs[i].kind == Argument::Kind::Name) bind_result(graph.inputs[i].text, arguments[i], scope);
  }
  for (const Node& node : graph.nodes) lower_node(node, scope);
  Values results;
  for (const Argument& output : graph.outputs) results.push_back(scope.find(output));
  return results;
}

Values Lowering::lower_apart(const Graph& graph, const Values& arguments) {
  const auto symbols = symbols_;
  const auto evaluated = evaluated_;
  Values copies = arguments;
  for (Value& copy : copies) {
    if (copy.tensor) copy = copy.tensor->read(b);
  }
  Values results = lower(graph, copies);
  if (std::ranges::any_of(copies, [](const Value& copy) { return copy.tensor && copy.tensor->is_written(); })) {
    user_error("its body changes an operand in place; change a clone, and return that");
  }
  symbols_ = symbols;
  evaluated_ = evaluated;
  return results;
}

void Lowering::lower_node(const Node& node, Scope& scope) {
  count_lowered_node(lowered_nodes_);
  const std::string description = describe(node);
  b.set_origin(node.origin, description);
  try {
    const Found found = Registry::built_in().find(node.target, has_complex_tensors(scope.graph, node));
    if (found.lower == nullptr) user_error("it is not supported for complex numbers");
    Context context(*this, scope, node);
    Values results = (*found.lower)(context).values;
    context.require_all_read();
    if (found.is_in_place) results = {context.write_in_place(results.at(0))};
    b.set_origin(node.origin, description);
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      const bool is_given = results[i].tensor || results[i].number.defined();
      if (is_given && node.outputs[i].kind == Argument::Kind::Name)
        bind_result(node.outputs[i].text, results[i], scope);
    }
  } catch (const NodeError&) {
    throw;
  } catch (const UserError& error) {
    throw NodeError(format("{}: {}", description, error.what()));
  }
}

void Lowering::bind_result(const std::string& name, Value value, Scope& scope) {
  if (value.tensor) {
    const TensorType& declared = scope.graph.type_of(name);
    // Operators may leave the last rounding to this, and may treat a scalar as a list of one.
    Tensor elements = ops::convert(b, value.tensor->read(b), declared.type());
    if (declared.sizes.empty() && elements.shape == Shape{1}) elements = ops::reshape(b, elements, {});
    if (elements.id != value.tensor->read(b).id) value = elements;
    conform(*value.tensor, declared, format("\"{}\"", name));
  } else if (const auto found = scope.graph.integers.find(name); found != scope.graph.integers.end()) {
    if (value.number.defined() && value.number.type() == DType::Index) {
      define(symbol_name(found->second.expression), value.number);
    }
  }
  scope.values.insert_or_assign(name, std::move(value));
}

void Lowering::conform(MutableTensor& tensor, const TensorType& declared, const std::string& what) {
  Shape shape = tensor.read(b).shape;
  ops::require_rank(tensor.read(b), static_cast<int>(declared.sizes.size()), what);
  for (size_t d = 0; d < shape.size(); ++d) {
    define(symbol_name(declared.sizes[d].expression), shape[d]);
    const Expr size = evaluate(declared.sizes[d]);
    if (!size.defined() || size == shape[d]) continue;
    b.check(eq(shape[d], size),
            format("dimension {} of {} is {{}}, and the model was exported for {{}}", d, without_braces(what)),
            {shape[d], size});
    shape[d] = ops::simpler(shape[d], size);
  }
  tensor.relabel(b, shape);
  if (tensor.layout == nullptr) tensor.layout = &declared;
}

void Lowering::define(const std::string& symbol, const Expr& value) {
  if (!symbol.empty() && value.is_host_value()) symbols_.emplace(symbol, value);
}

Expr Lowering::symbol(const std::string& name) const {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? Expr() : found->second;
}

Expr Lowering::evaluate(const Size& size) {
  if (size.expression.empty()) return size.example;
  if (const auto found = evaluated_.find(size.expression); found != evaluated_.end()) return found->second;
  const Expr value = evaluate_python(size.expression, [&](const std::string& name) { return symbol(name); });
  if (!value.defined() || value.type() != DType::Index) return {};
  return evaluated_[size.expression] = value;
}

ops::RandomKey Lowering::next_random_key() {
  const auto seed = std::ranges::find(variables_, true, &tensor::Variable::is_seed);
  const int first = static_cast<int>(seed - variables_.begin()) - (seed == variables_.end() ? 0 : 1);
  if (seed == variables_.end()) std::ranges::move(ops::random_variables(), std::back_inserter(variables_));
  return ops::next_random_key(b, first, std::nullopt);
}

}  // namespace isorun::compiler::import::aten
