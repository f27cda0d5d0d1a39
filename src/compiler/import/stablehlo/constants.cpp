#include "compiler/import/stablehlo/constants.h"

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::stablehlo {

Tensor constant_value(Context& c) {
  const Dense& dense = c.attributes.dense_at("value");
  const Shape shape(dense.type.shape->begin(), dense.type.shape->end());
  if (dense.is_splat) return ops::fill(c.b, shape, constant_bits(dense.type.element, dense.data->at(0)));
  if (!c.lowering.module.checks_itself() || dense.data->elements() == 0) return c.b.constant(dense.data, shape);
  const tensor::Value value{dense.type.element, shape, dense.data};
  return c.b.read_variable(c.lowering.variables.number_of("constant", value), value);
}

}  // namespace isorun::compiler::import::stablehlo
