#pragma once

#include "api/core/tensor.h"

namespace isorun::api {

/// The tensors refer to the mapped file.
std::vector<std::pair<std::string, HostTensor>> read_weight_file(const std::string& path);
/// Every parameter must have its value.
void write_weight_file(const std::string& path, std::span<const module::Parameter> parameters);

}  // namespace isorun::api
