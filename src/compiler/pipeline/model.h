#pragma once

#include "compiler/interface/options.h"
#include "format/module/module.h"

/// From a model file to a module that is ready to run.
namespace isorun::compiler {

/// Imports and compiles a model, never through the cache. The weights are still to be produced.
module::Module compile_model(const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options);

/// Throws the UserError that importing the model would.
void check_model(const Bytes& model, const import::Options& options);

/// The module in `file` if that is a module file, else the model in it compiled for `targets`, through the cache.
/// A large model's weights are bound at load, from the values in Module::parameters. For a file on disk, pass
/// map_file(options.import.path).
module::Module load_model(const Bytes& file, const std::vector<Target>& targets, const ModelOptions& options);

/// A module that squares its input "x" of `elements` F32, for a test of a device.
module::Module compile_squares(int64_t elements, const Target& target);

}  // namespace isorun::compiler
