#pragma once

#include <string>

namespace isorun::io {

/// The file that stands for the model at `path`: itself, or the config.json of a Hugging Face checkpoint's folder.
std::string model_file_of(const std::string& path);

}  // namespace isorun::io
