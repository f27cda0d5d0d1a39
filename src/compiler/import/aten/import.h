#pragma once

#include "compiler/import/common/parameters.h"

namespace isorun::compiler::import {

/// Whether it is a zip archive, or starts as the JSON of a program of torch.export does.
bool is_aten(const Bytes& model);

/// Lowers a program of torch.export: a .pt2 archive, or the graph alone with its weights in `options.given_weights`.
/// Throws a UserError that starts with `options.path`.
tensor::Program import_aten(const Bytes& model, const Options& options);

/// Empty unless `import_aten` would bind the weights of an archive at load.
std::optional<Outline> outline_aten(const Bytes& model, const Options& options);

}  // namespace isorun::compiler::import
