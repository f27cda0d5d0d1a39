#pragma once

#include "compiler/import/litert/flat_table.h"
#include "compiler/import/litert/model.h"

namespace isorun::compiler::import::litert {

/// From a table of the schema's type Tensor. `buffers` are the model's.
TensorInfo read_tensor(const FlatTable& table, const std::vector<Bytes>& buffers, uint8_t code);
/// The `code` of the type that such a table declares.
uint8_t read_type_code(const FlatTable& table);

}  // namespace isorun::compiler::import::litert
