#pragma once

#include "base/bytes.h"
#include "compiler/import/common/parameters.h"

namespace isorun::compiler {

/// Calls the importer that suits the contents of `model`. For a file that is often mistaken for a model, the UserError
/// says what it is instead.
tensor::Program import_model(const Bytes& model, const import::Options& options);

/// Nothing unless `import_model` would give the model parameters.
std::optional<import::Outline> outline_model(const Bytes& model, const import::Options& options);

}  // namespace isorun::compiler
