#pragma once

#include "compiler/import/common/options.h"
#include "compiler/pipeline/compile.h"

/// From a model file to a module that is ready to run.
namespace isorun::compiler {

struct ModelOptions {
  import::Options import;
  Options compiler;
  /// Where compiled modules are kept; "" to keep none.
  std::string cache_folder;
  /// If set, is told of troubles that do not stop the work, such as a cache that cannot be written.
  std::function<void(const std::string&)> warn;
};

/// Parses "model", "tf32", "f16" or "bf16".
Precision parse_precision(std::string_view name);

/// Imports and compiles a model, never through the cache. The weights are still to be produced.
module::Module compile_model(const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options);

/// The module in `file` if that is a module file, else the model in it compiled for `targets`, through the cache.
/// For a file on disk, pass map_file(options.import.path).
module::Module load_model(const Bytes& file, const std::vector<Target>& targets, const ModelOptions& options);

}  // namespace isorun::compiler
