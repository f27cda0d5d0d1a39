#pragma once

#include "api/core/options.h"
#include "api/core/source_files.h"
#include "format/module/module.h"

struct isorun_model {
  std::string path;
  /// Of a source model.
  isorun::Bytes file;
  /// Null for a source model.
  std::shared_ptr<const isorun::module::Module> module;
  /// Empty for a model that was given as bytes, and for a module's own file.
  isorun::api::SourceFiles sources;
  /// What it was compiled with. Saving prepares the weights, and so may be interrupted too.
  isorun_options options;
  /// The external data of a source model that was given in memory, by location.
  std::map<std::string, isorun::Bytes> parts;

  void require_unchanged() const {
    sources.require_unchanged();
    if (module && module->require_intact) module->require_intact();
  }
};
