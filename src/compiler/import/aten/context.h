#pragma once

#include "base/error.h"
#include "compiler/import/aten/lowering.h"

namespace isorun::compiler::import::aten {

using Ints = std::vector<int64_t>;
using Names = std::initializer_list<std::string_view>;

/// A node's arguments, by their names in its operator's schema. One that is None counts as left out. Whatever is
/// missing or of another kind raises a UserError, as does an argument that the operator never asks about.
class Context {
 public:
  Context(Lowering& lowering, const Scope& scope, const Node& node)
      : b(lowering.b), lowering(lowering), node(node), scope_(scope), is_read_(node.inputs.size()) {}

  bool has(std::string_view name) { return find(name) != nullptr; }
  /// For arguments, with spaces between their names, that change nothing in inference.
  void ignore(std::string_view names);

  Value value(std::string_view name) { return scope_.find(required(name)); }
  Values values(std::string_view name) { return values_of(required(name)); }
  Tensor tensor(std::string_view name) { return elements_of(value(name)); }
  Tensor optional_tensor(std::string_view name) { return has(name) ? tensor(name) : Tensor(); }
  /// An item that is None is undefined.
  Tensors optional_tensors(std::string_view name);
  Tensors tensors(std::string_view name);
  /// With a scalar as a list of one, for the operators that let it have a dimension.
  Tensor at_least_list(std::string_view name);
  /// In the type of the first result, which is how promotion, `dtype` and autocast all take effect.
  Tensor operand(std::string_view name);
  Tensor optional_operand(std::string_view name) { return has(name) ? operand(name) : Tensor(); }

  /// A number, or the element of a scalar tensor, in `type`.
  Expr scalar(std::string_view name, DType type);
  Expr scalar(std::string_view name, DType type, double otherwise);
  /// Index host values.
  Expr size(std::string_view name) { return size_of(value(name)); }
  Expr size(std::string_view name, const Expr& otherwise) { return has(name) ? size(name) : otherwise; }
  Exprs sizes(std::string_view name);

  // These must be known before the run.
  int64_t integer(std::string_view name) { return ops::fixed(size(name), name); }
  int64_t integer(std::string_view name, int64_t otherwise) { return has(name) ? integer(name) : otherwise; }
  Ints integers(std::string_view name);
  /// `count` of them. One stands for all, and none for `otherwise`.
  Ints per_axis(std::string_view name, size_t count, Ints otherwise);
  double real(std::string_view name) { return real_of(value(name)); }
  double real(std::string_view name, double otherwise) { return has(name) ? real(name) : otherwise; }
  std::vector<double> reals(std::string_view name);
  bool flag(std::string_view name, bool otherwise = false) { return has(name) ? real(name) != 0 : otherwise; }
  bool is_text(std::string_view name) { return has(name) && required(name).kind == Argument::Kind::Text; }
  std::string_view text(std::string_view name, std::string_view otherwise = "");
  /// A dimension of `x`, counted from the start. A scalar has one.
  int axis(std::string_view name, const Tensor& x) { return axis_in(integer(name), x); }
  int axis(std::string_view name, const Tensor& x, int64_t otherwise) { return axis_in(integer(name, otherwise), x); }
  static int axis_in(int64_t axis, const Tensor& x) { return ops::normalize_axis(axis, std::max(x.rank(), 1)); }

  /// What the graph says of a result, and of a tensor argument.
  const TensorType& declared(size_t result = 0) const;
  const TensorType& declared(std::string_view name) { return scope_.graph.type_of(required(name).text); }
  /// Whether a later node or the graph's outputs read a result.
  bool is_used(size_t result) const;
  bool is_complex(std::string_view name);
  DType type(size_t result = 0) const { return declared(result).type(); }

  /// A view of the tensor `name`.
  Value view(std::string_view name, View how);
  /// Changes the tensor `name` in place.
  void update(std::string_view name, const Tensor& elements);

  // For operators whose arguments have no names, by place.
  const Graph& graph(size_t place);
  /// A list, or one value.
  Values values(size_t place) { return values_of(positional(place)); }
  Values values_from(size_t place);

  Tensor elements_of(const Value& value) const;
  /// A Bool host value, read back at run time if it must be.
  Expr condition_of(const Value& value) const;

  // For the lowering.
  void require_all_read() const;
  /// Writes `result` into the first argument, and gives that.
  Value write_in_place(const Value& result);

  Builder& b;
  Lowering& lowering;
  const Node& node;

 private:
  const Argument* find(std::string_view name);
  const Argument& required(std::string_view name);
  const Argument& positional(size_t place);
  Values values_of(const Argument& argument) const;
  Expr size_of(const Value& value) const;
  double real_of(const Value& value) const;

  const Scope& scope_;
  std::vector<bool> is_read_;
};

/// A Cast as PyTorch does it.
Expr convert_element(DType type, const Expr& x);
Tensor convert_tensor(Builder& b, const Tensor& x, DType type);

}  // namespace isorun::compiler::import::aten
