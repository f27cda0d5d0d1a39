#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/bytes.h"

namespace isorun::import::onnx {

/// The files beside a model that hold its weights. Each is mapped once.
///
/// A model must not be able to read the user's other files, so a file has to lie in or below the model's folder once
/// symbolic links are followed. If the model is itself a link, as in a Hugging Face cache, its target's folder counts.
class ExternalData {
 public:
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  Bytes read(const std::string& location, uint64_t offset, uint64_t length);

 private:
  std::string resolve(const std::string& location) const;

  std::string model_path_;
  std::unordered_map<std::string, Bytes> files_;
};

}  // namespace isorun::import::onnx
