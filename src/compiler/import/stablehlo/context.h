#pragma once

#include "compiler/import/stablehlo/lowering.h"

namespace isorun::compiler::import::stablehlo {

/// What an operator gives.
struct Results {
  Results() = default;
  Results(Tensor one) : values{std::move(one)} {}
  Results(const Tensors& tensors) : values(tensors.begin(), tensors.end()) {}
  Results(Values all) : values(std::move(all)) {}

  Values values;
};

/// One operation as its operator sees it. Whatever is missing, or of the wrong kind or length, raises a UserError.
class Context {
 public:
  Context(Lowering& lowering, const Operation& op, Values operands)
      : lowering(lowering), b(lowering.builder), op(op), attributes(op.attributes), operands(std::move(operands)) {}

  Tensor input(size_t i) const;
  /// From `first` up to, not including, `end`.
  Tensors inputs(size_t first = 0, size_t end = SIZE_MAX) const;
  /// The one element of an operand.
  Expr scalar(size_t i) const;
  /// The `count` integers of an operand, as host values. They are read back at run time if need be.
  Exprs read_ints(size_t i, size_t count) const;
  /// An operand that gives the shape of result number `result`.
  Shape read_shape(size_t i, size_t result = 0) const;

  DType result_type(size_t i = 0) const { return tensor_result(op, i).element; }
  /// Its type must fix every size.
  Shape result_shape(size_t i = 0) const;

  /// An attribute that names a dimension, counted from the end if negative.
  int dimension(std::string_view key, int rank, std::optional<int64_t> otherwise = {}) const;
  /// An attribute that lists distinct dimensions; none if it is missing.
  ops::Dimensions dimensions(std::string_view key, int rank) const;
  /// An attribute with `count` integers; as many of `otherwise` if it is missing or empty.
  Ints ints(std::string_view key, size_t count, std::optional<int64_t> otherwise = {}) const;
  /// The same, as sizes or positions.
  Exprs sizes(std::string_view key, size_t count, std::optional<int64_t> otherwise = {}) const;

  /// For a custom call, the body of a function that it names.
  const Region& region(size_t i) const;
  /// A region as a function of scalars, which must give results of `types`.
  Exprs evaluate(const Region& body, const Exprs& arguments, const std::vector<DType>& types) const;
  /// A region that combines two tuples of one type.
  Exprs combine(const Region& body, const Exprs& first, const Exprs& second) const;

  static const Type& tensor_result(const Operation& op, size_t i);

  Lowering& lowering;
  Builder& b;
  const Operation& op;
  const Attribute& attributes;
  const Values operands;
};

}  // namespace isorun::compiler::import::stablehlo
