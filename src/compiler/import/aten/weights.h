#pragma once

#include "compiler/import/aten/archive.h"
#include "compiler/import/common/parameters.h"

namespace isorun::compiler::import::aten {

/// The parameters, buffers and constants of a program.
struct Weights {
  std::map<std::string, StoredTensor> by_name;
  /// Empty if they are all compiled in.
  std::vector<tensor::Parameter> parameters;
};

/// Those that `options` asks for are bound at load.
Weights read_weights(const Program& program, Archive& archive, const Options& options);

/// For a graph that comes with no archive: all are among `options.given_weights`, and all but small constants are bound
/// at load.
Weights declare_weights(const Program& program, const Options& options);

}  // namespace isorun::compiler::import::aten
