#pragma once

#include "compiler/import/common/errors.h"
#include "compiler/import/generation/settings.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import {

/// The text of a file, less any byte order mark.
std::string_view text_of(const Bytes& file);
/// Throws a UserError unless `file` holds a JSON object.
Json parse_object(const Bytes& file);

/// The files beside a model's own. One that was given as bytes has none.
class ModelFolder {
 public:
  explicit ModelFolder(const Options& options);

  bool has(std::string_view name) const;

  /// Gives what `use` makes of a file's contents.
  auto read(const std::string& name, auto use) const {
    const Bytes file = map_file(prefix_.value() + name);
    if (options_.on_external_file) options_.on_external_file(prefix_.value() + name, file);
    return naming_the_file(name, [&] { return use(file); });
  }

 private:
  const Options& options_;
  std::optional<std::string> prefix_;
};

}  // namespace isorun::compiler::import
