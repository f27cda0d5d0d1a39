#pragma once

#include "compiler/interface/options.h"
#include "format/module/module.h"

namespace isorun::compiler {

/// The functions of compiler/pipeline/model.h, as libisorun lends them to the `isorun` command, which so needs no copy
/// of LLVM. This is no part of the public API.
struct EntryPoints {
  /// Also gives the steps that a WorkMeter counted.
  module::Module (*compile_model)(const Bytes&, const std::vector<Target>&, const ModelOptions&, uint64_t& steps);
  module::Module (*load_model)(const Bytes&, const std::vector<Target>&, const ModelOptions&);
  module::Module (*compile_squares)(int64_t, const Target&);
};

}  // namespace isorun::compiler

/// Null unless the library is of that version, since the types are C++'s and change freely.
extern "C" [[gnu::visibility("default")]] const isorun::compiler::EntryPoints* isorun_private_compiler(
    const char* version);
