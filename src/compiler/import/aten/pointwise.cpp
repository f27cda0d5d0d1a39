#include "compiler/import/aten/pointwise.h"

#include <cmath>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::aten {
namespace {

int category_of(DType type) { return type == DType::Bool ? 0 : is_float(type) ? 2 : 1; }

DType wider_type(DType first, DType second) {
  if (first == second) return first;
  if (category_of(first) != category_of(second)) return category_of(first) > category_of(second) ? first : second;
  const bool is_first_wider = bit_width(first) > bit_width(second);
  const DType wide = is_first_wider ? first : second;
  const DType narrow = is_first_wider ? second : first;
  if (is_float(wide)) return bit_width(wide) == bit_width(narrow) ? DType::F32 : wide;
  const bool holds_both =
      is_signed(wide) == is_signed(narrow) || (is_signed(wide) && bit_width(wide) > bit_width(narrow));
  return holds_both ? wide : ops::integer_type(std::min(2 * bit_width(wide), 64), true);
}

}  // namespace

DType promoted_type(Context& c, Names names) {
  // For tensors with dimensions, scalar tensors and numbers. A later kind only counts if it is of a higher category.
  DType types[] = {DType::Bool, DType::Bool, DType::Bool};
  for (const std::string_view name : names) {
    const bool is_number = !c.value(name).tensor;
    const Tensor x = c.tensor(name);
    DType& type = types[is_number ? 2 : x.rank() == 0 ? 1 : 0];
    type = wider_type(type, is_number && is_float(x.type) ? DType::F32 : x.type);
  }
  DType result = types[0];
  for (const DType type : types) result = category_of(type) > category_of(result) ? type : result;
  return result;
}

Shape common_shape(Builder& b, const Tensors& operands) {
  Shape shape;
  for (const Tensor& x : operands) {
    if (x.shape.size() > shape.size()) shape.insert(shape.begin(), x.shape.size() - shape.size(), 1);
    for (size_t k = 1; k <= x.shape.size(); ++k) {
      Expr& full = shape[shape.size() - k];
      const Expr& size = x.shape[x.shape.size() - k];
      if (size.as_int() != 1)
        full = full.as_int() == 1 ? size : ops::require_equal(b, full, size, "the operands' sizes");
    }
  }
  return shape;
}

Tensor map_elements(Context& c, Names names, FunctionRef<Expr(const Exprs&)> function) {
  Exprs numbers;
  Tensors operands;
  for (const std::string_view name : names) {
    const Value value = c.value(name);
    if (!value.tensor && !value.number.defined()) user_error("its argument \"{}\" is None", name);
    numbers.push_back(value.number);
    operands.push_back(value.tensor ? value.tensor->read(c.b) : Tensor());
  }
  const Shape shape = common_shape(c.b, operands);
  return c.b.map(shape, [&](const Position& p) {
    Exprs elements = numbers;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].defined()) elements[i] = operands[i].at(ops::sublist(p, std::ssize(p) - operands[i].rank()));
    }
    return function(elements);
  });
}

Tensor compute_in(DType type, Context& c, Names names, FunctionRef<Expr(const Exprs&)> function) {
  const DType wide = type == DType::Bool ? DType::U8 : compute_type(type);
  return map_elements(c, names, [&](Exprs elements) {
    for (Expr& element : elements) element = convert_element(wide, type == DType::Bool ? cast(type, element) : element);
    return function(elements);
  });
}

Tensor compute(Context& c, Names names, FunctionRef<Expr(const Exprs&)> function) {
  return compute_in(c.type(), c, names, [&](const Exprs& elements) { return cast(c.type(), function(elements)); });
}

Expr hypotenuse(const Expr& x, const Expr& y) {
  const Expr larger = max(abs(x), abs(y));
  const Expr ratio = min(abs(x), abs(y)) / larger;
  return select(math::is_inf(x) | math::is_inf(y), ops::like(x, INFINITY),
                select(eq(larger, 0), larger, larger * sqrt(1 + ratio * ratio)));
}

}  // namespace isorun::compiler::import::aten
