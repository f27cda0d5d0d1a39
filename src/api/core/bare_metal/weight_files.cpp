#include "api/core/weight_files.h"

#include "base/error.h"

namespace isorun::api {

std::vector<std::pair<std::string, HostTensor>> read_weight_file(const std::string& path) {
  user_error("{}: this machine has no files; give the weights as tensors", path);
}

void write_weight_file(const std::string& path, std::span<const module::Parameter>) {
  user_error("{}: this machine has no files", path);
}

}  // namespace isorun::api
