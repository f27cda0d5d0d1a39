#pragma once

#include "compiler/import/onnx/external_data.h"
#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// Decodes a TensorProto that lies in `file`. The elements are only copied if their encoding differs from ours.
StoredTensor read_tensor(std::string_view message, const Bytes& file, ExternalData& external);

/// Decodes a SparseTensorProto into a dense tensor.
StoredTensor read_sparse_tensor(std::string_view message, const Bytes& file, ExternalData& external);

}  // namespace isorun::compiler::import::onnx
