#include "runtime/drivers/sim/wgmma_unit.h"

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
    std::memcpy(&bits, elements + 2 * (i ^ (i / kWgmmaK % 8 * 8)), sizeof bits);
    lines[i] = type == DType::F16 ? bytecode::half_to_float(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  }
  return lines;
}

}  // namespace

const std::byte* WgmmaUnit::read(CheckedMemory::Span operand) {
  memory_.access(Access::Read, operand);
  // An element goes to several threads, so even its writer must have passed a barrier.
  ++operand.thread;
  return memory_.access(Access::Read, operand);
}

void WgmmaUnit::multiply(int team, uint32_t memory, const std::array<int64_t, 2>& starts, DType type,
                         std::span<float> accumulators) {
  const auto lanes = static_cast<uint32_t>(accumulators.size() / kWarpgroupThreads);
  const Operands operands = {
      {{memory, team, starts[0], kWgmmaM * kWgmmaK}, {memory, team, starts[1], 2 * lanes * kWgmmaK}}};
  std::array<std::vector<float>, 2> lines;
  for (const int which : {0, 1}) {
    memory_.check_alignment(operands[which], int64_t{8} * kWgmmaK);
    lines[which] = plain_lines(read(operands[which]), operands[which].count, type);
  }
  for (size_t i = 0; i < accumulators.size(); ++i) {
    const size_t lane = i / kWarpgroupThreads;
    const size_t thread = i % kWarpgroupThreads;
    const float* row = &lines[0][(thread / 32 * 16 + thread % 32 / 4 + lane / 2 % 2 * 8) * kWgmmaK];
    const float* column = &lines[1][(lane / 4 * 8 + thread % 4 * 2 + lane % 2) * kWgmmaK];
    accumulators[i] = std::inner_product(row, row + kWgmmaK, column, accumulators[i]);
  }
  unfinished_[team / kWarpgroupThreads].push_back(operands);
}

void WgmmaUnit::wait(int team, int64_t unfinished) {
  for (auto& queue = unfinished_[team / kWarpgroupThreads]; std::ssize(queue) > unfinished; queue.pop_front()) {
    for (const CheckedMemory::Span& operand : queue.front()) read(operand);
  }
}

}  // namespace isorun::runtime
