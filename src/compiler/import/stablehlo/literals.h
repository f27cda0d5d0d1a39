#pragma once

#include "compiler/import/stablehlo/scanner.h"

/// From the text of numbers and tensors to their bits.
namespace isorun::compiler::import::stablehlo {

/// The next token as a value of `type`. A float may be written as its bits in hexadecimal.
Bits read_element(Scanner& in, DType type);

/// Fills in `dense`, whose type is a supported tensor of fixed shape, from what stands inside `dense<...>`: nothing,
/// one element, nested lists or a hexadecimal string.
void read_dense(Scanner& in, Dense& dense);

/// The same from the string of a resource, whose first four bytes give an alignment.
void read_resource(Scanner& in, Dense& dense);

}  // namespace isorun::compiler::import::stablehlo
