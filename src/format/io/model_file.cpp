#include "format/io/model_file.h"

#include "base/os/file_status.h"

namespace isorun::io {

std::string model_file_of(const std::string& path) {
  const std::string config = path + (path.ends_with('/') ? "config.json" : "/config.json");
  return !path.empty() && os::file_status(config) ? config : path;
}

}  // namespace isorun::io
