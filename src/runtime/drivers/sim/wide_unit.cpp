#include "runtime/drivers/sim/wide_unit.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "format/bytecode/lanes.h"

namespace isorun::runtime {
namespace {

/// Undoes the swizzle, and widens.
std::vector<float> plain_lines(const std::byte* elements, size_t count, DType type) {
  std::vector<float> lines(count);
  for (size_t i = 0; i < count; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, elements + 2 * (i ^ (i / kWideDepth % 8 * 8)), sizeof bits);
    lines[i] = type == DType::F16 ? bytecode::half_to_float(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  }
  return lines;
}

}  // namespace

const std::byte* WideUnit::read(CheckedMemory::Span factor) {
  memory_.access(Access::Read, factor);
  // An element goes to several threads, so even its writer must have passed a barrier.
  ++factor.thread;
  return memory_.access(Access::Read, factor);
}

void WideUnit::multiply(int team, uint32_t memory, const std::array<int64_t, 2>& starts, DType type,
                        std::span<float> sums) {
  const auto lanes = static_cast<uint32_t>(sums.size() / kWideThreads);
  const Factors factors = {
      {{memory, team, starts[0], kWideRows * kWideDepth}, {memory, team, starts[1], 2 * lanes * kWideDepth}}};
  std::array<std::vector<float>, 2> lines;
  for (const int which : {0, 1}) {
    memory_.check_alignment(factors[which], int64_t{8} * kWideDepth);
    lines[which] = plain_lines(read(factors[which]), factors[which].count, type);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    const size_t lane = i / kWideThreads;
    const size_t thread = i % kWideThreads;
    const float* row = &lines[0][(thread / 32 * 16 + thread % 32 / 4 + lane / 2 % 2 * 8) * kWideDepth];
    const float* column = &lines[1][(lane / 4 * 8 + thread % 4 * 2 + lane % 2) * kWideDepth];
    sums[i] = std::inner_product(row, row + kWideDepth, column, sums[i]);
  }
  unfinished_[team / kWideThreads].push_back(factors);
}

void WideUnit::wait(int team, int64_t unfinished) {
  for (auto& queue = unfinished_[team / kWideThreads]; std::ssize(queue) > unfinished; queue.pop_front()) {
    for (const CheckedMemory::Span& factor : queue.front()) read(factor);
  }
}

}  // namespace isorun::runtime
