#include "compiler/ir/tensor/tile_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace isorun::compiler::tensor {
namespace {

/// Shorter runs spend more time starting than copying.
constexpr int64_t kShortestGoodRun = 8;

/// The axis along which growing the tile lengthens its runs in an array, and how long they are now.
struct Widening {
  size_t axis;
  int64_t run;
};

std::optional<Widening> next_growth(const PerAxis& shape, const PerAxis& tile, const PerAxis& strides) {
  std::optional<size_t> best;
  for (size_t i = shape.size(); i-- > 0;) {
    if (tile[i] < shape[i] && strides[i] != 0 && (!best || std::abs(strides[i]) < std::abs(strides[*best]))) best = i;
  }
  if (!best) return std::nullopt;
  return Widening{*best, std::abs(strides[*best]) * tile[*best]};
}

template <size_t Size>
void copy_strided(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Size);
}

}  // namespace

PerAxis row_major_strides(const PerAxis& shape) {
  PerAxis strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

PerAxis choose_tile(const PerAxis& shape, std::span<const PerAxis> strides, int64_t budget) {
  PerAxis tile(shape.size(), 1);
  for (int64_t size = 1; 2 * size <= budget;) {
    std::optional<Widening> neediest;
    for (const PerAxis& array : strides) {
      const std::optional<Widening> growth = next_growth(shape, tile, array);
      if (growth && (!neediest || growth->run < neediest->run)) neediest = growth;
    }
    if (!neediest) break;
    int64_t& extent = tile[neediest->axis];
    const int64_t grown = std::min(2 * extent, shape[neediest->axis]);
    size = size / extent * grown;
    extent = grown;
  }
  // Tiles of even size overlap least at the far edges.
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t count = (shape[i] + tile[i] - 1) / tile[i];
    tile[i] = (shape[i] + count - 1) / count;
  }
  return tile;
}

TileCopy::TileCopy(const PerAxis& tile, const PerAxis& strides, int element_bytes) : element_bytes_(element_bytes) {
  struct Loop {
    int64_t count;
    Step step;
  };
  std::vector<Loop> loops;
  int64_t tile_step = element_bytes;
  for (size_t i = tile.size(); i-- > 0; tile_step *= tile[i]) {
    if (tile[i] == 1) continue;
    const int64_t array_step = strides[i] * element_bytes;
    if (!loops.empty() && loops.back().step.array * loops.back().count == array_step) {
      loops.back().count *= tile[i];
    } else {
      loops.push_back({tile[i], {array_step, tile_step}});
    }
  }
  // The tile stays in the cache in any order, so the array's order leads.
  std::ranges::sort(loops, {}, [](const Loop& loop) { return std::pair(std::abs(loop.step.array), loop.step.tile); });

  run_starts_.emplace_back();
  if (loops.empty()) return;
  const auto run =
      std::ranges::max_element(loops, {}, [](const Loop& loop) { return std::min(loop.count, kShortestGoodRun); });
  run_length_ = run->count;
  run_step_ = run->step;
  loops.erase(run);
  for (const Loop& loop : loops) {
    const size_t inner = run_starts_.size();
    for (size_t i = 0; i < inner * (loop.count - 1); ++i) {
      run_starts_.push_back({run_starts_[i].array + loop.step.array, run_starts_[i].tile + loop.step.tile});
    }
  }
}

void TileCopy::read(const std::byte* array, std::byte* tile) const { copy(array, &Step::array, tile, &Step::tile); }
void TileCopy::write(const std::byte* tile, std::byte* array) const { copy(tile, &Step::tile, array, &Step::array); }

void TileCopy::copy(const std::byte* from, int64_t Step::* from_side, std::byte* to, int64_t Step::* to_side) const {
  if (run_step_.array == element_bytes_ && run_step_.tile == element_bytes_) {
    for (const Step& start : run_starts_) {
      std::memcpy(to + start.*to_side, from + start.*from_side, run_length_ * element_bytes_);
    }
    return;
  }
  const auto copy_run = element_bytes_ == 1   ? copy_strided<1>
                        : element_bytes_ == 2 ? copy_strided<2>
                        : element_bytes_ == 4 ? copy_strided<4>
                                              : copy_strided<8>;
  for (const Step& start : run_starts_) {
    copy_run(from + start.*from_side, run_step_.*from_side, to + start.*to_side, run_step_.*to_side, run_length_);
  }
}

}  // namespace isorun::compiler::tensor
