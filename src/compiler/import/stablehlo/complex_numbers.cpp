#include "compiler/import/stablehlo/complex_numbers.h"

#include <algorithm>

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// These only move elements, leave them to a region, or know complex numbers themselves.
constexpr std::string_view kServeComplex =
    "broadcast broadcast_in_dim call case composite concatenate constant dot_general dynamic_broadcast_in_dim "
    "dynamic_gather dynamic_pad dynamic_reshape dynamic_slice dynamic_update_slice fft gather get_dimension_size "
    "expect_almost_eq expect_almost_eq_const expect_close expect_eq expect_eq_const "
    "get_tuple_element if optimization_barrier pad real_dynamic_slice reduce reduce_window reshape reverse scatter "
    "select sharding_constraint slice sort transpose tuple while @Sharding";

}  // namespace

Operator with_complex_numbers(const Operator& entry, const Context& c) {
  if (std::ranges::none_of(c.operands, &Value::is_complex) &&
      std::ranges::none_of(c.op.unpacked_result_types(), &Type::is_complex))
    return entry;
  const std::string name = operator_name(c.op);
  if (has_word(kServeComplex, name.substr(name.find('.') + 1))) return entry;
  const ComplexElement* element = Registry::built_in().find_complex(name);
  if (element == nullptr) user_error("complex numbers are not supported here");
  return {.element = [element, &c](const Operation& op, const Exprs& elements) {
    std::vector<ops::Complex> numbers;
    for (size_t i = 0; i < elements.size(); ++i) {
      numbers.push_back(c.operands[i].is_complex
                            ? unpack_complex(elements[i])
                            : ops::Complex{cast(DType::F32, elements[i]), constant(DType::F32, 0)});
    }
    const ops::Complex result = (*element)(op, numbers);
    const Type& type = Context::tensor_result(op, 0);
    return type.is_complex ? pack_complex(result) : cast(type.element, result.real);
  }};
}

}  // namespace isorun::compiler::import::stablehlo
