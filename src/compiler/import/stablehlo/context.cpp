#include "compiler/import/stablehlo/context.h"

#include <algorithm>

namespace isorun::compiler::import::stablehlo {

Tensor Context::input(size_t i) const {
  if (i >= operands.size()) user_error("it needs at least {} operands, but has {}", i + 1, operands.size());
  if (operands[i].is_tuple()) user_error("operand {} must be a tensor", i);
  return flatten({operands[i]})[0];
}

Tensors Context::inputs(size_t first, size_t end) const {
  Tensors tensors;
  for (size_t i = first; i < std::min(end, operands.size()); ++i) tensors.push_back(input(i));
  return tensors;
}

Expr Context::scalar(size_t i) const { return lowering.scalar_of(input(i)); }

Exprs Context::read_ints(size_t i, size_t count) const {
  const Tensor list = input(i);
  ops::require_integer(list, isorun::format("operand {}", i));
  if (list.elements() != Expr(count)) {
    user_error("operand {} must have {} elements, but has shape {}", i, count, to_string(list.shape));
  }
  const Exprs values = b.read_ints(list);
  for (const Expr& value : values) {
    if (value.is_constant()) b.check(ge(value, -kMaxExtent) & le(value, kMaxExtent), "{} is too large", {value});
  }
  return values;
}

Shape Context::read_shape(size_t i, size_t result) const {
  const std::optional<Ints>& declared = tensor_result(op, result).shape;
  const size_t rank = declared ? declared->size() : ops::fixed(input(i).elements(), "the rank of the result");
  Shape shape = ops::checked_shape(b, read_ints(i, rank));
  for (size_t d = 0; d < rank; ++d) {
    const bool is_fixed = declared && (*declared)[d] != kDynamicSize;
    shape[d] = is_fixed ? ops::require_equal(b, (*declared)[d], shape[d], "the declared and given size")
                        : ops::choose(b, ge(shape[d], 0), shape[d], 0);
  }
  return shape;
}

const Type& Context::tensor_result(const Operation& op, size_t i) {
  const std::vector<Type>& types = op.unpacked_result_types();
  if (i >= types.size() || types[i].kind != Type::Kind::Tensor) user_error("result {} must be a tensor", i);
  return types[i];
}

Shape Context::result_shape(size_t i) const {
  const std::optional<Ints>& sizes = tensor_result(op, i).shape;
  if (!sizes || std::ranges::count(*sizes, kDynamicSize) != 0) user_error("its result must have a fixed shape");
  return {sizes->begin(), sizes->end()};
}

int Context::dimension(std::string_view key, int rank, std::optional<int64_t> otherwise) const {
  return ops::normalize_axis(attributes.integer_at(key, otherwise), rank);
}

ops::Dimensions Context::dimensions(std::string_view key, int rank) const {
  const Ints listed = attributes.ints_at(key);
  for (const int64_t d : listed) {
    if (d < 0 || d >= rank || std::ranges::count(listed, d) != 1) {
      user_error("{} is [{}], but must hold distinct dimensions below {}", key, join(listed, ","), rank);
    }
  }
  return {listed.begin(), listed.end()};
}

Ints Context::ints(std::string_view key, size_t count, std::optional<int64_t> otherwise) const {
  Ints values = attributes.ints_at(key);
  if (values.empty() && otherwise) values.assign(count, *otherwise);
  if (values.size() != count) user_error("{} must have {} items, but is [{}]", key, count, join(values, ","));
  for (const int64_t value : values) {
    if (value < -kMaxExtent || value > kMaxExtent) user_error("{} in {} is too large", value, key);
  }
  return values;
}

Exprs Context::sizes(std::string_view key, size_t count, std::optional<int64_t> otherwise) const {
  const Ints values = ints(key, count, otherwise);
  return {values.begin(), values.end()};
}

const Region& Context::region(size_t i) const {
  if (i < op.regions.size()) return op.regions[i];
  const Attribute* called = attributes.find("called_computations");
  if (called == nullptr || i >= called->items.size()) user_error("region {} is missing", i);
  return lowering.module.function(called->items[i].text).regions[0];
}

Exprs Context::evaluate(const Region& body, const Exprs& arguments, const std::vector<DType>& types) const {
  Values scalars(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) scalars[i].scalar = arguments[i];
  Exprs results;
  for (const Value& result : lowering.lower(body, scalars)) results.push_back(lowering.scalar_of(result));
  if (!std::ranges::equal(results, types, {}, &Expr::type)) {
    user_error("its body must give {}", join(types, ", ", [](DType type) { return to_string(type); }));
  }
  return results;
}

Exprs Context::combine(const Region& body, const Exprs& first, const Exprs& second) const {
  std::vector<DType> types;
  for (const Expr& value : first) types.push_back(value.type());
  return evaluate(body, ops::joined(first, second), types);
}

}  // namespace isorun::compiler::import::stablehlo
