#include "runtime/drivers/vulkan/windows.h"

#include <algorithm>

#include "format/target/spirv_abi.h"

namespace isorun::runtime::vulkan {
namespace {

namespace abi = spirv_abi;

/// Bytes of one block that consecutive windows show, and the buffers in them.
struct Span {
  Extent extent;
  std::vector<size_t> buffers;
};

uint64_t window_count(const Extent& extent) { return round_up(extent.size, abi::kWindowBytes) / abi::kWindowBytes; }

std::vector<Span> separate_spans(const std::vector<Extent>& buffers) {
  std::vector<Span> spans;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Extent& buffer = buffers[i];
    if (buffer.size == 0) continue;
    const uint64_t start = buffer.offset / kGranule * kGranule;
    spans.push_back({{buffer.block, start, round_up(buffer.offset + buffer.size, kGranule) - start}, {i}});
  }
  return spans;
}

/// Joins neighbours wherever that saves a window.
std::vector<Span> merge(std::vector<Span> spans) {
  std::ranges::sort(spans, [](const Span& a, const Span& b) {
    return a.extent.block != b.extent.block ? std::less()(a.extent.block, b.extent.block)
                                            : a.extent.offset < b.extent.offset;
  });
  std::vector<Span> merged;
  for (Span& span : spans) {
    if (!merged.empty() && merged.back().extent.block == span.extent.block) {
      Span& last = merged.back();
      Extent both = last.extent;
      both.size = std::max(both.size, span.extent.offset + span.extent.size - both.offset);
      if (window_count(both) < window_count(last.extent) + window_count(span.extent)) {
        last.extent = both;
        last.buffers.push_back(span.buffers[0]);
        continue;
      }
    }
    merged.push_back(std::move(span));
  }
  // In the order of their first buffers, so that more dispatches can share a pipeline.
  std::ranges::sort(merged, {}, [](const Span& span) { return std::ranges::min(span.buffers); });
  return merged;
}

bool fit(const std::vector<Span>& spans) {
  uint64_t windows = 0;
  for (const Span& span : spans) windows += window_count(span.extent);
  return windows <= abi::kWindows;
}

}  // namespace

std::optional<WindowPlan> plan_windows(const std::vector<Extent>& buffers) {
  std::vector<Span> spans = separate_spans(buffers);
  if (!fit(spans)) spans = merge(std::move(spans));
  if (!fit(spans)) return std::nullopt;

  WindowPlan plan{.positions = std::vector<uint64_t>(buffers.size()), .choices = std::vector<uint32_t>(buffers.size())};
  for (const auto& [extent, members] : spans) {
    for (const size_t i : members) {
      const uint64_t position = plan.windows.size() * abi::kWindowBytes + buffers[i].offset - extent.offset;
      const auto first = static_cast<uint32_t>(position / abi::kWindowBytes);
      plan.positions[i] = position;
      plan.choices[i] = (position + buffers[i].size - 1) / abi::kWindowBytes == first ? first : abi::kAnyWindow;
    }
    for (uint64_t done = 0; done < extent.size; done += abi::kWindowBytes) {
      plan.windows.push_back({extent.block, extent.offset + done, std::min(extent.size - done, abi::kWindowBytes)});
    }
  }
  return plan;
}

std::optional<std::vector<size_t>> choose_gathered(const std::vector<Extent>& buffers) {
  std::vector<size_t> by_size;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size > 0) by_size.push_back(i);
  }
  std::ranges::sort(by_size, {}, [&](size_t i) { return std::pair(buffers[i].size, i); });
  for (size_t count = 0; count <= by_size.size(); ++count) {
    std::vector<Extent> moved = buffers;
    gather(moved, std::span(by_size).first(count), {});
    if (plan_windows(moved)) return std::vector(by_size.begin(), by_size.begin() + static_cast<ptrdiff_t>(count));
  }
  return std::nullopt;
}

uint64_t gather(std::vector<Extent>& buffers, std::span<const size_t> gathered, const Extent& start) {
  uint64_t bytes = 0;
  for (const size_t i : gathered) {
    buffers[i] = {start.block, start.offset + bytes, buffers[i].size};
    bytes += round_up(buffers[i].size, kGranule);
  }
  return bytes;
}

}  // namespace isorun::runtime::vulkan
