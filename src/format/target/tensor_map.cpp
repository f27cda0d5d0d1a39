#include "format/target/tensor_map.h"

#include <algorithm>

namespace isorun {

int64_t TensorMap::box_elements() const {
  int64_t elements = 1;
  for (const int32_t side : box) elements *= side;
  return elements;
}

bool TensorMap::is_valid() const {
  if (rank() < 2 || rank() > kMostTensorMapRank || (!windows.empty() && box.size() != 2)) return false;
  // The corners of all the windows share 16 bits.
  const int32_t reach = windows.empty() ? 0 : 1 << (16 / windows.size() - 1);
  const auto fits = [&](const Window& window) {
    constexpr int32_t kLongestStep = 8;
    return std::min(window.lower, window.upper) >= -reach && std::max(window.lower, window.upper) < reach &&
           window.step >= 1 && window.step <= kLongestStep;
  };
  return int64_t{box[0]} * element_bytes == kLineBytes && std::ranges::all_of(windows, fits) &&
         std::ranges::all_of(box, [](int32_t side) { return side >= 1 && side <= kLongestBoxSide; });
}

TensorMap::Tensor TensorMap::tensor_of(std::span<const uint64_t> scalars) const {
  const auto scalar = [&](int place) { return static_cast<int32_t>(scalars[first_scalar + place]); };
  Tensor tensor{.offset = scalar(0)};
  for (int d = 0; d < rank(); ++d) {
    tensor.sizes[d] = scalar(1 + d);
    if (d > 0) tensor.strides[d] = scalar(rank() + d);
  }
  return tensor;
}

}  // namespace isorun
