#pragma once

#include "base/host_tensor.h"

namespace isorun::io {

/// Pseudo-random numbers that depend on `name` alone: Steele, Lea and Flood's SplitMix64.
class SeededNumbers {
 public:
  explicit SeededNumbers(std::string_view name);

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

 private:
  uint64_t state_;
};

/// Pseudo-random elements that depend on `name` alone, and are the same on every machine.
HostTensor seeded_tensor(std::string_view name, DType type, const std::vector<int64_t>& shape);
/// The same for strings, each of which spells a small number.
HostTensor seeded_text(std::string_view name, const std::vector<int64_t>& shape);

}  // namespace isorun::io
