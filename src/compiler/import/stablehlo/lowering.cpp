#include "compiler/import/stablehlo/lowering.h"

#include <algorithm>

#include "compiler/import/common/limits.h"
#include "compiler/import/stablehlo/complex_numbers.h"
#include "compiler/import/stablehlo/registry.h"
#include "compiler/import/stablehlo/unread.h"
#include "compiler/ops/random.h"

namespace isorun::compiler::import::stablehlo {
namespace {

void replace_tensors(Values& values, Tensors::const_iterator& next) {
  for (Value& value : values) {
    if (value.tensor.defined()) value.tensor = *next++;
    replace_tensors(value.items, next);
  }
}

std::string declared_text(const Type& type) {
  const auto size_text = [](int64_t size) { return size == kDynamicSize ? "?" : std::to_string(size); };
  return isorun::format("{}[{}]", to_string(type.element), type.shape ? join(*type.shape, ",", size_text) : "...");
}

/// Operands of rank 0, which select and clamp may have, apply to every element.
Tensor map_elements(Builder& b, const Operator& entry, const Operation& op, const Tensors& operands) {
  Shape shape;
  for (const Tensor& x : operands) {
    if (x.rank() == 0) continue;
    if (shape.empty()) shape = x.shape;
    ops::require_shape(b, x, shape, "each operand");
    std::ranges::transform(shape, x.shape, shape.begin(), ops::simpler);
  }
  return b.map(shape, [&](const Position& p) {
    Exprs elements;
    for (const Tensor& x : operands) elements.push_back(x.at(x.rank() == 0 ? Position() : p));
    return entry.element(op, elements);
  });
}

/// In a combiner, these give the scalar that they take.
bool is_scalar_view(const Operation& op, const Values& values) {
  return (op.name == "stablehlo.reshape" || op.name == "stablehlo.broadcast_in_dim") && !values.empty() &&
         values[0].scalar.defined();
}

}  // namespace

Tensors flatten(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) {
    if (value.scalar.defined()) user_error("only elementwise operators can use the arguments of a combiner");
    if (value.tensor.defined()) tensors.push_back(value.tensor);
    std::ranges::move(flatten(value.items), std::back_inserter(tensors));
  }
  return tensors;
}

Values with_tensors(Values values, const Tensors& tensors) {
  ISORUN_ASSERT(flatten(values).size() == tensors.size());
  auto next = tensors.begin();
  replace_tensors(values, next);
  return values;
}

int Variables::number_of(std::string_view name, const tensor::Value& initial) {
  const int count = static_cast<int>(program_.variables.size());
  const auto [found, is_new] = numbers_.emplace(std::pair(name, initial.constant.get()), count);
  if (is_new) program_.variables.push_back({isorun::format("{}_{}", name, count), initial});
  return found->second;
}

int Variables::seed() {
  if (seed_ < 0) {
    seed_ = static_cast<int>(program_.variables.size());
    program_.variables.push_back(ops::seed_variable());
  }
  return seed_;
}

Values Lowering::lower(const Region& region, const Values& arguments) {
  if (arguments.size() != region.arguments.size()) {
    user_error("its body takes {} arguments, but gets {}", region.arguments.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    values_[region.arguments[i].value] = conform(arguments[i], region.arguments[i].type);
  }
  if (region.operations.empty() || !region.operations.back().is_return())
    user_error("its body has no return at its end");
  for (size_t i = 0; i + 1 < region.operations.size(); ++i) lower(region.operations[i]);
  return operands_of(region.operations.back());
}

Values Lowering::call(const Operation& function, const Values& arguments) {
  const std::vector<Operation>& body = function.regions[0].operations;
  const auto is_in_body = [&](const Operation* op) { return op >= body.data() && op < body.data() + body.size(); };
  if (std::ranges::any_of(active_, is_in_body)) user_error("recursive functions are not supported");
  return lower(function.regions[0], arguments);
}

const Value* Lowering::find(ValueNumber number) const {
  const auto found = values_.find(number);
  return found == values_.end() ? nullptr : &found->second;
}

Expr Lowering::scalar_of(const Value& value) {
  if (value.is_tuple()) user_error("expected a scalar, but got a tuple or token");
  return value.scalar.defined() ? value.scalar : ops::only_element(builder, value.tensor, "a scalar operand");
}

Values Lowering::operands_of(const Operation& op) const {
  Values operands;
  for (const ValueNumber number : op.operands) {
    const Value* found = find(number);
    if (found == nullptr) fail_in(op, "an operand is defined outside its function");
    operands.push_back(*found);
  }
  return operands;
}

void Lowering::set_origin(const Operation* op) {
  builder.set_origin(op->origin, isorun::format("line {}: {}", op->place.line, operator_name(*op)));
}

void Lowering::lower(const Operation& op) {
  std::optional<Level> level;
  try {
    count_lowered_node(lowered_count_);
    level.emplace(depth_);
  } catch (const LimitError& error) {
    throw LimitError(isorun::format("{}: {}", to_string(op.place), error.what()));
  }
  active_.push_back(&op);
  set_origin(&op);
  try {
    const Values results = apply(op);
    if (!is_scalar_view(op, results)) require_all_read(op);
    // A call may leave its results unused.
    if (results.size() != op.result_types.size() && !(op.result_types.empty() && op.name == "func.call")) {
      user_error("it has {} results, not {}", results.size(), op.result_types.size());
    }
    for (int i = 0; i < std::ssize(op.result_types); ++i) {
      values_[op.first_result + i] = conform(results[i], op.result_types[i]);
    }
  } catch (const NodeError&) {
    throw;
  } catch (const UserError& error) {
    fail_in(op, error.what());
  }
  active_.pop_back();
  if (!active_.empty()) set_origin(active_.back());
}

Values Lowering::apply(const Operation& op) {
  if (op.is_return()) user_error("it must come last");
  const Operator* found = Registry::built_in().find(operator_name(op));
  ISORUN_ASSERT(found != nullptr);
  Context context(*this, op, operands_of(op));
  const Operator entry = with_complex_numbers(*found, context);
  const Values& operands = context.operands;
  const bool is_scalar = std::ranges::any_of(operands, [](const Value& value) { return value.scalar.defined(); });
  if (is_scalar_view(op, operands)) return operands;
  if (!entry.element) {
    Value all;
    all.items = entry.lower(context).values;
    const bool is_packed = all.items.size() == 1 && all.items[0].is_tuple();
    return op.packs_results() && !is_packed ? Values{all} : all.items;
  }
  if (!is_scalar) return {map_elements(builder, entry, op, context.inputs())};
  Exprs elements;
  for (const Value& operand : operands) elements.push_back(scalar_of(operand));
  Value result;
  result.scalar = entry.element(op, elements);
  return {result};
}

/// Checks a value against its type, and gives it the sizes that the type fixes.
Value Lowering::conform(Value value, const Type& declared) {
  if (value.is_tuple() != (declared.kind != Type::Kind::Tensor) || value.items.size() != declared.items.size()) {
    user_error("a value and its type differ in their tuples or tokens");
  }
  for (size_t i = 0; i < value.items.size(); ++i) value.items[i] = conform(value.items[i], declared.items[i]);
  if (value.is_tuple()) return value;
  value.is_complex = declared.is_complex;
  const Ints sizes = declared.shape.value_or(Ints(value.tensor.rank(), kDynamicSize));
  if (value.scalar.defined()) {
    if (value.scalar.type() == declared.element && std::ranges::count(sizes, 1) == std::ssize(sizes)) return value;
    user_error("a scalar of {} is declared as {}", to_string(value.scalar.type()), declared_text(declared));
  }

  const Tensor& x = value.tensor;
  const auto fits = [](const Expr& size, int64_t want) { return want == kDynamicSize || !eq(size, want).is_false(); };
  if (x.type != declared.element || !std::ranges::equal(x.shape, sizes, fits)) {
    user_error("a value of {}{} is declared as {}", to_string(x.type), to_string(x.shape), declared_text(declared));
  }
  Shape shape = x.shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (sizes[d] != kDynamicSize)
      shape[d] = ops::require_equal(builder, sizes[d], shape[d], "the declared and true size");
  }
  if (shape != x.shape) value.tensor = builder.map(shape, [&](const Position& p) { return x.at(p); });
  return value;
}

}  // namespace isorun::compiler::import::stablehlo
