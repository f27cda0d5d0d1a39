#include "compiler/emit/llvm/lane_pattern.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <bit>

namespace isorun::compiler::emit {
namespace {

/// Keeps sums and products of offsets from overflowing.
constexpr int64_t kLargestOffset = int64_t{1} << 30;

bool is_small(int64_t number) { return number >= -kLargestOffset && number <= kLargestOffset; }

bool is_uniform(const LanePattern& pattern) {
  return pattern.scale == nullptr && std::ranges::all_of(pattern.offsets, [](int64_t offset) { return offset == 0; });
}

std::optional<LanePattern> if_small(LanePattern pattern) {
  const bool fits = std::ranges::all_of(pattern.offsets, is_small) && std::ranges::all_of(pattern.multiples, is_small);
  return fits ? std::optional(std::move(pattern)) : std::nullopt;
}

std::optional<LanePattern> add_patterns(llvm::IRBuilder<>& ir, LanePattern a, const LanePattern& b) {
  if (a.scale == nullptr) a.scale = b.scale;
  if (b.scale != nullptr && a.scale != b.scale) return std::nullopt;
  for (size_t lane = 0; lane < a.offsets.size(); ++lane) {
    a.offsets[lane] += b.offsets[lane];
    a.multiples[lane] += b.multiples[lane];
  }
  a.base = ir.CreateAdd(a.base, b.base);
  return if_small(std::move(a));
}

std::optional<LanePattern> scale_pattern(llvm::IRBuilder<>& ir, LanePattern pattern, llvm::Value* factor) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(factor)) {
    if (!is_small(known->getSExtValue())) return std::nullopt;
    for (int64_t& offset : pattern.offsets) offset *= known->getSExtValue();
    for (int64_t& multiple : pattern.multiples) multiple *= known->getSExtValue();
  } else if (pattern.scale == nullptr) {
    std::swap(pattern.offsets, pattern.multiples);
    pattern.scale = factor;
  } else {
    return std::nullopt;
  }
  pattern.base = ir.CreateMul(pattern.base, factor);
  return if_small(std::move(pattern));
}

/// The wanted lanes by position, cut wherever a gap is as wide as a vector or of unknown width.
std::vector<std::vector<size_t>> find_clusters(const LanePattern& pattern, const std::vector<bool>& is_wanted) {
  constexpr int64_t kWideGap = 8;
  std::vector<size_t> order;
  for (size_t lane = 0; lane < is_wanted.size(); ++lane) {
    if (is_wanted[lane]) order.push_back(lane);
  }
  std::ranges::sort(order, {}, [&](size_t lane) { return std::pair(pattern.multiples[lane], pattern.offsets[lane]); });
  std::vector<std::vector<size_t>> clusters;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || pattern.multiples[order[i]] != pattern.multiples[order[i - 1]] ||
        pattern.offsets[order[i]] - pattern.offsets[order[i - 1]] >= kWideGap) {
      clusters.emplace_back();
    }
    clusters.back().push_back(order[i]);
  }
  return clusters;
}

}  // namespace

llvm::Value* LanePattern::position(llvm::IRBuilder<>& ir, size_t lane, int64_t distance) const {
  const auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(base->getType(), value); };
  llvm::Value* start = multiples[lane] == 0 ? base : ir.CreateAdd(base, ir.CreateMul(scale, number(multiples[lane])));
  return ir.CreateAdd(start, number(offsets[lane] + distance));
}

std::optional<Cover> cover_lanes(const LanePattern& pattern, const std::vector<bool>& is_wanted) {
  constexpr int64_t kMostElementsForEach = 5;
  const std::vector<std::vector<size_t>> clusters = find_clusters(pattern, is_wanted);
  const auto span_of = [&](const std::vector<size_t>& cluster) {
    return pattern.offsets[cluster.back()] - pattern.offsets[cluster.front()] + 1;
  };
  const int64_t lanes = std::ssize(is_wanted);
  int64_t width = lanes;
  for (const std::vector<size_t>& cluster : clusters) width = std::min(width, span_of(cluster));
  width = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(width)));

  Cover cover{static_cast<int>(width), {}, llvm::SmallVector<int>(lanes, -1)};
  for (const std::vector<size_t>& cluster : clusters) {
    int64_t start = -width;
    for (const size_t lane : cluster) {
      const int64_t place = pattern.offsets[lane] - pattern.offsets[cluster.front()];
      if (place >= start + width) {
        // Runs abut, but the last may overlap the one before.
        start = std::min(place / width * width, span_of(cluster) - width);
        cover.runs.push_back({cluster.front(), start});
      }
      cover.picks[lane] = static_cast<int>((std::ssize(cover.runs) - 1) * width + place - start);
    }
  }
  const int64_t runs = std::ssize(cover.runs);
  const bool pays = runs > 0 && runs * 2 <= lanes && runs * width <= kMostElementsForEach * lanes;
  return pays ? std::optional(std::move(cover)) : std::nullopt;
}

std::optional<LanePattern> find_lane_pattern(llvm::IRBuilder<>& ir, llvm::Value* positions) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(positions->getType());
  if (type == nullptr) return std::nullopt;
  const std::vector<int64_t> zeros(type->getNumElements());
  LanePattern pattern{llvm::getSplatValue(positions), zeros, zeros};
  if (pattern.base != nullptr) return pattern;
  if (const auto* constant = llvm::dyn_cast<llvm::Constant>(positions)) {
    pattern.base = llvm::Constant::getNullValue(type->getElementType());
    for (size_t lane = 0; lane < pattern.offsets.size(); ++lane) {
      const auto* offset = llvm::dyn_cast<llvm::ConstantInt>(constant->getAggregateElement(lane));
      if (offset == nullptr) return std::nullopt;
      pattern.offsets[lane] = offset->getSExtValue();
    }
    return if_small(std::move(pattern));
  }

  const auto* step = llvm::dyn_cast<llvm::BinaryOperator>(positions);
  const bool adds = step != nullptr && step->getOpcode() == llvm::Instruction::Add;
  if (!adds && (step == nullptr || step->getOpcode() != llvm::Instruction::Mul)) return std::nullopt;
  std::optional<LanePattern> a = find_lane_pattern(ir, step->getOperand(0));
  if (!a) return std::nullopt;
  std::optional<LanePattern> b = find_lane_pattern(ir, step->getOperand(1));
  if (!b) return std::nullopt;
  if (adds) return add_patterns(ir, *a, *b);
  if (is_uniform(*a))
    return is_uniform(*b) ? LanePattern{ir.CreateMul(a->base, b->base), zeros, zeros} : scale_pattern(ir, *b, a->base);
  return is_uniform(*b) ? scale_pattern(ir, *a, b->base) : std::nullopt;
}

}  // namespace isorun::compiler::emit
