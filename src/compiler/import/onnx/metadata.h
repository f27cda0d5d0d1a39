#pragma once

#include "compiler/import/onnx/model.h"

namespace isorun::compiler::import::onnx {

/// What a model says about itself, under the keys that docs/using/c-api.md lists.
std::vector<std::pair<std::string, std::string>> metadata_of(const Model& model);

}  // namespace isorun::compiler::import::onnx
