#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/bytes.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import::onnx {

/// The files beside a model that hold its weights. Each is mapped once.
///
/// A model must not be able to read the user's other files, so a file has to lie in or below the model's folder once
/// symbolic links are followed. If the model is itself a link its target's folder counts, and in a Hugging Face cache
/// so do the cache's stores.
class ExternalData {
 public:
  explicit ExternalData(const Options& options)
      : model_path_(options.path),
        on_file_(options.on_external_file),
        files_(options.external_parts.begin(), options.external_parts.end()) {}

  Bytes read(const std::string& location, uint64_t offset, uint64_t length);
  /// What `read` has given.
  const std::vector<Bytes>& parts() const { return parts_; }

 private:
  std::string resolve(const std::string& location) const;

  std::string model_path_;
  decltype(Options::on_external_file) on_file_;
  std::unordered_map<std::string, Bytes> files_;
  std::vector<Bytes> parts_;
};

}  // namespace isorun::compiler::import::onnx
