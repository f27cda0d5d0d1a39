#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace isorun::compiler::import {

/// Each folder under import/ has `tensor::Program import_NAME(const Bytes& model, const Options&)` in its import.h.
struct Options {
  /// What messages call the model. External data is looked for beside it.
  std::string path;
  /// Fixes every input dimension of that name.
  std::vector<std::pair<std::string, int64_t>> dimensions;
  /// Fixes the whole shape of the input of that name.
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  /// If set, is told of each other file that the model is read from, by a path that starts as `path` does.
  std::function<void(const std::string& path, const Bytes& contents)> on_external_file;
};

}  // namespace isorun::compiler::import
