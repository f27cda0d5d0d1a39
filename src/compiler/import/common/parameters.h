#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/ir.h"

/// Which of a model's stored tensors are bound when its module is loaded.
namespace isorun::compiler::import {

/// Whether a tensor is worth binding, as far as its type and shape tell.
bool is_weight(const tensor::Constant& data, const std::vector<int64_t>& shape, const Options& options);

/// Whether it will be given with the same type and shape, and perhaps other elements.
bool will_be_replaced(std::string_view name, const tensor::Constant& data, const std::vector<int64_t>& shape,
                      const Options& options);

/// Whether a model binds any, if they come to `bytes`.
bool binds_at_load(uint64_t bytes, const Options& options);

/// What a cache needs of a model whose weights are bound at load.
struct Outline {
  /// Equal for models that differ only in the values of their parameters.
  Hash hash;
  std::vector<tensor::Parameter> parameters;
};

}  // namespace isorun::compiler::import
