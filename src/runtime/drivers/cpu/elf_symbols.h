#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace isorun::runtime {

struct ElfFunction {
  std::string name;
  /// In the file.
  size_t offset;
  size_t size;
};

/// The functions of an ELF object whose words are as wide as this machine's. Throws a DeviceError if it is damaged.
std::vector<ElfFunction> read_functions(std::span<const std::byte> image);

}  // namespace isorun::runtime
