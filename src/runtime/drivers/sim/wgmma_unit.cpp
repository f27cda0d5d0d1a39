#include "runtime/drivers/sim/wgmma_unit.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "format/bytecode/lanes.h"
#include "runtime/drivers/sim/matrix.h"

namespace isorun::runtime {
namespace {

/// Undoes the swizzle.
float element_at(const std::byte* lines, size_t line, size_t place, DType type) {
  return widen_factor(type, lines + line * kLineBytes + (place * byte_size(type) ^ line % 8 * 16));
}

/// The row of a lane of a thread's fragments, and its column.
size_t row_of(size_t thread, size_t lane) { return thread / 32 * 16 + thread % 32 / 4 + lane / 2 % 2 * 8; }
size_t column_of(size_t thread, size_t lane) { return lane / 4 * 8 + thread % 4 * 2 + lane % 2; }

}  // namespace

const std::byte* WgmmaUnit::read(CheckedMemory::Span operand, bool is_finished) {
  if (barriers_.is_copied(operand, element_bytes_)) {
    const std::byte* const elements = memory_.address(Access::Read, operand);
    barriers_.read(operand, element_bytes_, is_finished);
    return elements;
  }
  memory_.access(Access::Read, operand);
  // An element goes to several threads, so even its writer must have passed a barrier.
  ++operand.thread;
  return memory_.access(Access::Read, operand);
}

std::vector<float> WgmmaUnit::read_lines(int team, const Operands& operands, int which, uint32_t count, Spans& spans) {
  const DType type = which == 1 && element_bytes_ == 1 ? operands.form.second_type : operands.type;
  const auto length = static_cast<uint32_t>(line_elements(type));
  const auto terms = static_cast<uint32_t>(operands.form.k_bytes / element_bytes_);
  const int64_t pitch = operands.form.panel_pitch[which];
  std::vector<float> lines(size_t{count} * terms);
  const uint32_t panel = pitch == 0 ? count : length;
  for (uint32_t first = 0; first < count; first += panel) {
    spans.push_back(
        {operands.memory, team, operands.starts[which] + first / panel * pitch, (pitch == 0 ? count : terms) * length});
    memory_.check_alignment(spans.back(), int64_t{8} * length);
    const std::byte* elements = read(spans.back(), false);
    for (size_t line = 0; line < std::min(panel, count - first); ++line) {
      for (size_t k = 0; k < terms; ++k) {
        lines[(first + line) * terms + k] =
            pitch == 0 ? element_at(elements, line, k, type) : element_at(elements, k, line, type);
      }
    }
  }
  return lines;
}

std::vector<float> WgmmaUnit::multiply(int team, const Operands& operands, uint32_t lanes) {
  element_bytes_ = byte_size(operands.type);
  const size_t terms = operands.form.k_bytes / element_bytes_;
  Spans& spans = unfinished_[team / kWarpgroupThreads].emplace_back();
  std::vector<float> rows =
      operands.fragments.empty() ? read_lines(team, operands, 0, kWgmmaM, spans) : std::vector<float>(kWgmmaM * terms);
  for (size_t i = 0; i < operands.fragments.size(); ++i) {
    const auto [lane, thread] = std::pair(i / kWarpgroupThreads, i % kWarpgroupThreads);
    rows[row_of(thread, lane) * terms + column_of(thread, lane)] =
        widen_factor(operands.type, reinterpret_cast<const std::byte*>(&operands.fragments[i]));
  }
  const std::vector<float> columns = read_lines(team, operands, 1, 2 * lanes, spans);
  std::vector<float> sums(size_t{lanes} * kWarpgroupThreads);
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto [lane, thread] = std::pair(i / kWarpgroupThreads, i % kWarpgroupThreads);
    const float* row = &rows[row_of(thread, lane) * terms];
    sums[i] = std::inner_product(row, row + terms, &columns[column_of(thread, lane) * terms], 0.0F);
  }
  return sums;
}

void WgmmaUnit::wait(int team, int64_t unfinished) {
  for (auto& queue = unfinished_[team / kWarpgroupThreads]; std::ssize(queue) > unfinished; queue.pop_front()) {
    for (const CheckedMemory::Span& operand : queue.front()) read(operand, true);
  }
}

}  // namespace isorun::runtime
