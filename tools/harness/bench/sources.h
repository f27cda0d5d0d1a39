#pragma once

#include "tools/harness/bench/suite.h"

/// Where a model's file comes from.
namespace isorun::tools::harness::bench {

bool is_remote(std::string_view source);
bool is_sha256(std::string_view text);

/// "resnet50" for resnet50.onnx, resnet50/model.onnx or resnet50/, here or in a URL.
std::string name_of_source(std::string_view source);

/// The model in a case's folder, or else `path` itself. Throws a UserError if there is no such file.
std::string model_file(const std::string& path);

/// The model's file. A remote one is downloaded into `cache_folder` unless it is there, and is checked by its hash
/// either way. The files of its external data are downloaded beside it.
std::string obtain(const Model& model, const std::string& cache_folder, const Interruption& interruption);

}  // namespace isorun::tools::harness::bench
