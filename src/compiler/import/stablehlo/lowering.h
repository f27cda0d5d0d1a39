#pragma once

#include "compiler/import/stablehlo/module.h"
#include "compiler/ops/slices.h"

namespace isorun::compiler::import::stablehlo {

using tensor::Builder;
using tensor::Position;
using tensor::Shape;
using tensor::Tensor;
using tensor::Tensors;

/// A tensor, a scalar or a tuple. A token is an empty tuple.
struct Value {
  Value() = default;
  Value(Tensor whole) : tensor(std::move(whole)) {}

  bool is_tuple() const { return !tensor.defined() && !scalar.defined(); }

  Tensor tensor;
  /// Inside a combiner or comparator, what depends on its arguments is an expression.
  Expr scalar;
  std::vector<Value> items;
  /// See Type::is_complex.
  bool is_complex = false;
};

using Values = std::vector<Value>;

/// The tensors in `values`, in order.
Tensors flatten(const Values& values);
/// `values` with its tensors replaced by these.
Values with_tensors(Values values, const Tensors& tensors);

/// The variables of a program, each made when it is first asked for.
class Variables {
 public:
  explicit Variables(tensor::Program& program) : program_(program) {}

  /// One for each `initial.constant`.
  int number_of(std::string_view name, const tensor::Value& initial);
  int seed();

 private:
  tensor::Program& program_;
  std::map<std::pair<std::string, const tensor::Constant*>, int> numbers_;
  int seed_ = -1;
};

/// Lowers operations into one function. Calls are inlined.
class Lowering {
 public:
  Lowering(const Module& module, Variables& variables, Builder& builder)
      : module(module), variables(variables), builder(builder) {}

  /// The operands of its return.
  Values lower(const Region& region, const Values& arguments);
  Values call(const Operation& function, const Values& arguments);
  /// What was last made of a value; null if it has not been reached.
  const Value* find(ValueNumber number) const;
  /// Of a tensor with one element, or a scalar.
  Expr scalar_of(const Value& value);

  const Module& module;
  Variables& variables;
  Builder& builder;

 private:
  Values operands_of(const Operation& op) const;
  void lower(const Operation& op);
  Values apply(const Operation& op);
  Value conform(Value value, const Type& declared);
  void set_origin(const Operation* op);

  /// No function is active twice, so one table serves them all.
  std::unordered_map<ValueNumber, Value> values_;
  /// The operations under way, the outermost first.
  std::vector<const Operation*> active_;
  int64_t lowered_count_ = 0;
  int depth_ = 0;
};

}  // namespace isorun::compiler::import::stablehlo
