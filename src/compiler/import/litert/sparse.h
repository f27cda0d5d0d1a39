#pragma once

#include "compiler/import/litert/flat_table.h"
#include "compiler/import/litert/model.h"

namespace isorun::compiler::import::litert {

/// All elements of a tensor of `shape`, of which `stored` holds those that `sparsity`, a table of the schema's type
/// SparsityParameters, lists. The others are zero.
Bytes densify(const FlatTable& sparsity, const Bytes& stored, const Ints& shape, int element_size);

}  // namespace isorun::compiler::import::litert
