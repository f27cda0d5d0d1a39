#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace isorun::compiler::tensor {

/// One number for each axis: extents, strides or a position.
using PerAxis = std::vector<int64_t>;

PerAxis row_major_strides(const PerAxis& shape);

/// A box within `shape` of at most `budget` elements, which has long runs of neighbours in each of several strided
/// arrays. A transpose gets a square, and a plain copy a line.
PerAxis choose_tile(const PerAxis& shape, std::span<const PerAxis> strides, int64_t budget);

/// Copies between a dense row-major tile and a box of a strided array, in an order that suits the array.
class TileCopy {
 public:
  TileCopy(const PerAxis& tile, const PerAxis& strides, int element_bytes);

  /// `array` points at the box's first element.
  void read(const std::byte* array, std::byte* tile) const;
  void write(const std::byte* tile, std::byte* array) const;

 private:
  /// Offsets or strides, in bytes.
  struct Step {
    int64_t array = 0;
    int64_t tile = 0;
  };

  void copy(const std::byte* from, int64_t Step::* from_side, std::byte* to, int64_t Step::* to_side) const;

  int element_bytes_;
  int64_t run_length_ = 1;
  Step run_step_;
  std::vector<Step> run_starts_;
};

}  // namespace isorun::compiler::tensor
