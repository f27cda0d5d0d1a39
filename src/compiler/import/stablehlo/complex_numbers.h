#pragma once

#include "compiler/import/stablehlo/registry.h"

/// Between the U64 that holds a complex number and its parts.
namespace isorun::compiler::import::stablehlo {

using ops::unpack_complex;
inline Expr pack_complex(const ops::Complex& number) { return ops::pack_complex(DType::U64, number); }

/// `entry` itself, unless an operand or a result of the operation is complex. Throws a UserError if the operator cannot
/// take those.
Operator with_complex_numbers(const Operator& entry, const Context& c);

}  // namespace isorun::compiler::import::stablehlo
