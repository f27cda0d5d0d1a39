#pragma once

#include "format/io/tensor_file.h"

namespace isorun::io {

bool is_npy(const Bytes& file);

/// Reads either order and either endianness. The elements are not copied if they are laid out as in memory.
NamedTensor read_npy(const Bytes& file);

/// A .npy file is the one followed by the other.
struct NpyParts {
  std::string header;
  Bytes elements;
};

/// Types that NumPy lacks are written as void elements of their size. Strings become an array of `str`, or of `bytes`
/// if they are not all UTF-8.
NpyParts encode_npy(const HostTensor& tensor);

void write_npy(const std::string& path, const HostTensor& tensor);

}  // namespace isorun::io
