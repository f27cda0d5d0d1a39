#pragma once

#include "compiler/legalize/term.h"

/// IEEE 754 in integer arithmetic, correctly rounded, with subnormals and without loops. A float is given and returned
/// as its bits: a U32 for an F32, and a U64 for an F64. F32 arithmetic supplies only estimates, and may be as loose as
/// Vulkan allows.
namespace isorun::compiler::legalize::soft {

/// Any ScalarOp on floats but Select, Cast and Bitcast. MulAdd is rounded twice.
Term apply(ScalarOp op, const std::vector<Term>& operands);

/// a * b + c, rounded once.
Term fused_mul_add(Term a, Term b, Term c);

/// Cast, where `to` or `from` is F32 or F64 and neither is storage-only.
Term cast(DType to, DType from, Term x);

}  // namespace isorun::compiler::legalize::soft
