#include "runtime/drivers/sim/tensor_copy.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace isorun::runtime {
namespace {

using Position = std::array<int64_t, kMostTensorMapRank>;

/// Moves `place` on to the next line of a box whose corner is `corner`.
void next_line(const TensorMap& map, const TensorMap::Tensor& tensor, std::span<const int64_t> corner,
               Position& place) {
  for (int d = 1; d < map.rank(); ++d) {
    if (map.windows.empty()) {
      if (++place[d] < corner[d] + map.box[d]) return;
      place[d] = corner[d];
    } else if (d == map.rank() - 1) {
      ++place[d];
    } else {
      const auto& [lower, upper, step] = map.windows[d - 1];
      place[d] += step;
      if (place[d] < tensor.sizes[d] + upper) return;
      place[d] = lower;
    }
  }
}

}  // namespace

void copy_box(const TensorMap& map, const TensorMap::Tensor& tensor, std::span<const int64_t> coordinates,
              CheckedMemory& memory, uint32_t source, int thread, std::byte* lines) {
  const int64_t granule = kTensorMapAlignment / map.element_bytes;
  bool is_valid = tensor.offset % granule == 0 && coordinates[0] % granule == 0 && coordinates[0] >= 0;
  for (int d = 0; d < map.rank(); ++d)
    is_valid =
        is_valid && tensor.sizes[d] > 0 && (d == 0 || (tensor.strides[d] >= 0 && tensor.strides[d] % granule == 0));
  if (!is_valid) memory.fail(thread, "copies from a tensor that is empty, or is not aligned to 16 bytes");

  Position place = {};
  std::ranges::copy(coordinates.first(map.rank()), place.begin());
  const int64_t count = std::min<int64_t>(tensor.sizes[0] - place[0], map.box[0]);
  for (int64_t line = 0; line < map.box_elements() / map.box[0]; ++line) {
    bool is_inside = count > 0;
    int64_t position = tensor.offset + place[0];
    for (int d = 1; d < map.rank(); ++d) {
      const int64_t at = place[d] + (d <= std::ssize(map.windows) ? coordinates[map.rank() + d - 1] : 0);
      is_inside = is_inside && at >= 0 && at < tensor.sizes[d];
      position += is_inside ? at * tensor.strides[d] : 0;
    }
    std::array<std::byte, kLineBytes> plain = {};
    if (is_inside) {
      std::memcpy(plain.data(), memory.access(Access::Read, {source, thread, position, static_cast<uint32_t>(count)}),
                  count * map.element_bytes);
    }
    for (int64_t run = 0; run < 8; ++run)
      std::memcpy(lines + line * kLineBytes + (run ^ line % 8) * 16, &plain[run * 16], 16);
    next_line(map, tensor, coordinates, place);
  }
}

}  // namespace isorun::runtime
