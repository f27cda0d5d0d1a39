#pragma once

#include <cstdint>
#include <span>
#include <vector>

/// Hopper's Tensor Memory Accelerator copies boxes of a tensor to shared memory. A tensor map describes both.
namespace isorun {

/// The length of a line of a box. Lines are swizzled as WarpgroupMultiply reads them.
inline constexpr int kLineBytes = 128;
/// What must divide the offset and the strides of a tensor.
inline constexpr int kTensorMapAlignment = 16;
inline constexpr int kMostTensorMapRank = 5;
inline constexpr int kLongestBoxSide = 256;

/// Lists of dimensions begin with the contiguous one.
struct TensorMap {
  /// How a convolution's window moves along one dimension of an image.
  struct Window {
    /// Its first place, and its last place less the image's last.
    int32_t lower = 0;
    int32_t upper = 0;
    int32_t step = 1;

    bool operator==(const Window&) const = default;
  };

  /// A place among the launch's buffers.
  int32_t buffer = 0;
  int32_t element_bytes = 2;
  /// The launch's I32 scalars from this one on are the tensor's offset, its sizes, and all its strides but the first.
  /// They count elements.
  int32_t first_scalar = 0;
  /// The sizes of the box. With windows there are two: the channels, and how many places of the window follow one
  /// another (im2col).
  std::vector<int32_t> box;
  /// One for each dimension between the channels and the batch, or none.
  std::vector<Window> windows;

  int rank() const { return static_cast<int>(windows.empty() ? box.size() : windows.size() + 2); }
  /// A copy gives the box's corner, and then the tap's distance from each window's place.
  int coordinate_count() const { return rank() + static_cast<int>(windows.size()); }
  int64_t box_elements() const;
  /// Whether the hardware has such a box.
  bool is_valid() const;

  /// The tensor of one launch.
  struct Tensor {
    int64_t offset = 0;
    int64_t sizes[kMostTensorMapRank] = {};
    int64_t strides[kMostTensorMapRank] = {1};
  };
  Tensor tensor_of(std::span<const uint64_t> scalars) const;
};

}  // namespace isorun
