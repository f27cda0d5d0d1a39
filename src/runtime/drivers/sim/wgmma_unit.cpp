#include "runtime/drivers/sim/wgmma_unit.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "format/bytecode/lanes.h"

namespace isorun::runtime {
namespace {

float widen(uint16_t bits, DType type) {
  return type == DType::F16 ? bytecode::half_to_float(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

/// Undoes the swizzle.
float element_at(const std::byte* lines, size_t line, size_t place, DType type) {
  uint16_t bits = 0;
  std::memcpy(&bits, lines + 2 * (line * kWgmmaK + (place ^ (line % 8 * 8))), sizeof bits);
  return widen(bits, type);
}

/// The row of a lane of a thread's fragments, and its column.
size_t row_of(size_t thread, size_t lane) { return thread / 32 * 16 + thread % 32 / 4 + lane / 2 % 2 * 8; }
size_t column_of(size_t thread, size_t lane) { return lane / 4 * 8 + thread % 4 * 2 + lane % 2; }

}  // namespace

const std::byte* WgmmaUnit::read(CheckedMemory::Span operand) {
  memory_.access(Access::Read, operand);
  // An element goes to several threads, so even its writer must have passed a barrier.
  ++operand.thread;
  return memory_.access(Access::Read, operand);
}

std::vector<float> WgmmaUnit::read_lines(int team, const Operands& operands, int which, uint32_t count, Spans& spans) {
  const auto terms = static_cast<uint32_t>(operands.form.k);
  const int64_t pitch = operands.form.panel_pitch[which];
  std::vector<float> lines(size_t{count} * terms);
  const uint32_t panel = pitch == 0 ? count : kWgmmaK;
  for (uint32_t first = 0; first < count; first += panel) {
    spans.push_back({operands.memory, team, operands.starts[which] + first / panel * pitch,
                     (pitch == 0 ? count : terms) * kWgmmaK});
    memory_.check_alignment(spans.back(), int64_t{8} * kWgmmaK);
    const std::byte* elements = read(spans.back());
    for (size_t line = 0; line < std::min(panel, count - first); ++line) {
      for (size_t k = 0; k < terms; ++k) {
        lines[(first + line) * terms + k] =
            pitch == 0 ? element_at(elements, line, k, operands.type) : element_at(elements, k, line, operands.type);
      }
    }
  }
  return lines;
}

void WgmmaUnit::multiply(int team, const Operands& operands, std::span<float> accumulators) {
  const size_t terms = operands.form.k;
  Spans& spans = unfinished_[team / kWarpgroupThreads].emplace_back();
  std::vector<float> rows =
      operands.fragments.empty() ? read_lines(team, operands, 0, kWgmmaM, spans) : std::vector<float>(kWgmmaM * terms);
  for (size_t i = 0; i < operands.fragments.size(); ++i) {
    const auto [lane, thread] = std::pair(i / kWarpgroupThreads, i % kWarpgroupThreads);
    rows[row_of(thread, lane) * terms + column_of(thread, lane)] = widen(operands.fragments[i], operands.type);
  }
  const std::vector<float> columns =
      read_lines(team, operands, 1, static_cast<uint32_t>(2 * accumulators.size() / kWarpgroupThreads), spans);
  for (size_t i = 0; i < accumulators.size(); ++i) {
    const auto [lane, thread] = std::pair(i / kWarpgroupThreads, i % kWarpgroupThreads);
    const float* row = &rows[row_of(thread, lane) * terms];
    accumulators[i] = std::inner_product(row, row + terms, &columns[column_of(thread, lane) * terms], accumulators[i]);
  }
}

void WgmmaUnit::wait(int team, int64_t unfinished) {
  for (auto& queue = unfinished_[team / kWarpgroupThreads]; std::ssize(queue) > unfinished; queue.pop_front()) {
    for (const CheckedMemory::Span& operand : queue.front()) read(operand);
  }
}

}  // namespace isorun::runtime
