#pragma once

#include "format/io/tensor_file.h"

namespace isorun::io {

bool is_npz(const Bytes& file);

/// Reads the stored and deflated zip archives that numpy.savez and numpy.savez_compressed write.
std::vector<NamedTensor> read_npz(const Bytes& file);

void write_npz(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace isorun::io
