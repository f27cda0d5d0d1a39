#include "api/core/weight_files.h"

#include "format/io/safetensors.h"

namespace isorun::api {

std::vector<std::pair<std::string, HostTensor>> read_weight_file(const std::string& path) {
  std::vector<std::pair<std::string, HostTensor>> weights;
  for (io::NamedTensor& stored : io::read_weight_file(path))
    weights.emplace_back(std::move(stored.name), std::move(stored.tensor));
  return weights;
}

void write_weight_file(const std::string& path, std::span<const module::Parameter> parameters) {
  std::vector<io::NamedTensor> tensors;
  for (const module::Parameter& parameter : parameters)
    tensors.push_back({parameter.name, {parameter.type, parameter.shape, parameter.value.value()}});
  io::write_safetensors(path, tensors);
}

}  // namespace isorun::api
