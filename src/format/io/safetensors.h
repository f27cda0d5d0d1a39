#pragma once

#include "format/io/tensor_file.h"

namespace isorun::io {

bool is_safetensors(const Bytes& file);

/// The tensors refer to `file`.
std::vector<NamedTensor> read_safetensors(const Bytes& file);

/// Each tensor starts at a multiple of 64 bytes in the file, up to the first whose size is no such multiple.
void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace isorun::io
