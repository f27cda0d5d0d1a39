#pragma once

#include "io/tensor_file.h"

namespace isorun::io {

bool is_npy(const Bytes& file);

/// Reads either order and either endianness. The elements are not copied if they are laid out as in memory.
NamedTensor read_npy(const Bytes& file);

/// What comes before `tensor.bytes` in a .npy file. Types that NumPy lacks are written as void elements of their size.
std::string npy_header(const HostTensor& tensor);

void write_npy(const std::string& path, const HostTensor& tensor);

}  // namespace isorun::io
