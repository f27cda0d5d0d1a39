#include "compiler/import/aten/context.h"

#include <algorithm>

#include "compiler/import/common/errors.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// They say where and how a result is stored, and the graph gives each result's type.
constexpr std::string_view kPlacement = "dtype device layout memory_format non_blocking pin_memory";

}  // namespace

Expr convert_element(DType type, const Expr& x) {
  return is_float(x.type()) && is_integer(type) ? ops::wrapping_cast(type, x) : cast(type, x);
}

Tensor convert_tensor(Builder& b, const Tensor& x, DType type) {
  return x.type == type ? x : ops::unary(b, x, [&](const Expr& e) { return convert_element(type, e); });
}

const Argument* Context::find(std::string_view name) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].first != name) continue;
    is_read_[i] = true;
    return node.inputs[i].second.kind == Argument::Kind::None ? nullptr : &node.inputs[i].second;
  }
  return nullptr;
}

const Argument& Context::required(std::string_view name) {
  const Argument* argument = find(name);
  if (argument == nullptr) user_error("it has no argument \"{}\"", name);
  return *argument;
}

const Argument& Context::positional(size_t place) {
  if (place >= node.inputs.size()) user_error("it has no argument {}", place);
  is_read_[place] = true;
  return node.inputs[place].second;
}

void Context::ignore(std::string_view names) {
  for (const std::string_view name : split_at(names, " ")) find(name);
}

void Context::require_all_read() const {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto& [name, argument] = node.inputs[i];
    if (is_read_[i] || argument.kind == Argument::Kind::None || has_word(kPlacement, name)) continue;
    user_error("its argument \"{}\" is not supported", name);
  }
}

Values Context::values_of(const Argument& argument) const {
  if (argument.kind != Argument::Kind::List) return {scope_.find(argument)};
  Values values;
  for (const Argument& item : argument.items) values.push_back(scope_.find(item));
  return values;
}

Values Context::values_from(size_t place) {
  Values all;
  for (; place < node.inputs.size(); ++place) std::ranges::move(values(place), std::back_inserter(all));
  return all;
}

const Graph& Context::graph(size_t place) {
  const Argument& argument = positional(place);
  if (argument.kind != Argument::Kind::Graph) user_error("its argument {} is not a graph", place);
  return *argument.graph;
}

Tensor Context::elements_of(const Value& value) const {
  if (value.tensor) return value.tensor->read(b);
  if (!value.number.defined()) user_error("None is given for a tensor");
  return ops::fill(b, {}, value.number);
}

Tensors Context::optional_tensors(std::string_view name) {
  Tensors list;
  for (const Value& item : values(name)) list.push_back(item.tensor ? item.tensor->read(b) : Tensor());
  return list;
}

Tensors Context::tensors(std::string_view name) {
  Tensors list;
  for (const Value& item : values(name)) list.push_back(elements_of(item));
  if (list.empty()) user_error("its list \"{}\" is empty", name);
  return list;
}

Tensor Context::at_least_list(std::string_view name) {
  const Tensor x = tensor(name);
  return x.rank() == 0 ? ops::reshape(b, x, {1}) : x;
}

Tensor Context::operand(std::string_view name) { return convert_tensor(b, tensor(name), type()); }

Expr Context::scalar(std::string_view name, DType type) {
  const Value given = value(name);
  return convert_element(type, given.number.defined() ? given.number : ops::only_element(b, elements_of(given), name));
}

Expr Context::scalar(std::string_view name, DType type, double otherwise) {
  return has(name) ? scalar(name, type) : constant(type, otherwise);
}

Expr Context::size_of(const Value& value) const {
  if (value.number.defined() && value.number.type() == DType::Index && value.number.is_host_value())
    return value.number;
  const Tensor x = elements_of(value);
  if (is_float(x.type)) user_error("a float is given for an integer");
  return b.read_ints(ops::fill(b, {}, ops::only_element(b, x, "an integer")))[0];
}

Exprs Context::sizes(std::string_view name) {
  Exprs list;
  for (const Value& item : values(name)) list.push_back(size_of(item));
  return list;
}

Ints Context::integers(std::string_view name) {
  Ints list;
  for (const Expr& item : sizes(name)) list.push_back(ops::fixed(item, name));
  return list;
}

Ints Context::per_axis(std::string_view name, size_t count, Ints otherwise) {
  Ints list = has(name) ? integers(name) : Ints();
  if (list.empty()) list = std::move(otherwise);
  if (list.size() == 1) list.resize(count, list[0]);
  if (list.size() != count) user_error("{} has {} items for {} dimensions", name, list.size(), count);
  return list;
}

double Context::real_of(const Value& value) const {
  if (!value.number.defined() || !value.number.is_constant()) {
    user_error("a setting that must be a constant is computed as the model runs");
  }
  return to_double(value.number.type(), value.number.bits());
}

std::vector<double> Context::reals(std::string_view name) {
  std::vector<double> list;
  for (const Value& item : values(name)) list.push_back(real_of(item));
  return list;
}

std::string_view Context::text(std::string_view name, std::string_view otherwise) {
  if (!has(name)) return otherwise;
  if (!is_text(name)) user_error("its argument \"{}\" is not a string", name);
  return required(name).text;
}

Expr Context::condition_of(const Value& value) const {
  if (value.number.defined() && value.number.is_host_value()) return cast(DType::Bool, value.number);
  return ops::read_condition(b, ops::convert(b, elements_of(value), DType::Bool));
}

const TensorType& Context::declared(size_t result) const {
  if (result >= node.outputs.size()) user_error("it has no result {}", result);
  return scope_.graph.type_of(node.outputs[result].text);
}

bool Context::is_used(size_t result) const {
  const auto is_named = [&](const Argument& one) {
    return one.kind == Argument::Kind::Name && one.text == node.outputs.at(result).text;
  };
  const auto reads = [&](const auto& input) {
    return is_named(input.second) || std::ranges::any_of(input.second.items, is_named);
  };
  return std::ranges::any_of(scope_.graph.outputs, is_named) ||
         std::ranges::any_of(scope_.graph.nodes,
                             [&](const Node& other) { return std::ranges::any_of(other.inputs, reads); });
}

bool Context::is_complex(std::string_view name) {
  if (!has(name) || !value(name).tensor || !declared(name).is_complex) return false;
  ops::require_type(tensor(name), DType::I64, "a complex tensor");
  return true;
}

Value Context::view(std::string_view name, View how) {
  const Value base = value(name);
  return std::make_shared<MutableTensor>(b, base.tensor ? base.tensor : Value(elements_of(base)).tensor,
                                         std::move(how));
}

void Context::update(std::string_view name, const Tensor& elements) {
  const Value target = value(name);
  if (!target.tensor) user_error("its argument \"{}\" is not a tensor", name);
  const Tensor old = target.tensor->read(b);
  if (elements.id == old.id) return;
  const Tensor converted = convert_tensor(b, elements, old.type);
  target.tensor->write(b, old.rank() == 0 && elements.shape == Shape{1} ? ops::reshape(b, converted, {}) : converted);
}

Value Context::write_in_place(const Value& result) {
  if (node.inputs.empty()) user_error("it has no arguments");
  const std::string& name = node.inputs[0].first;
  update(name, elements_of(result));
  return value(name);
}

}  // namespace isorun::compiler::import::aten
