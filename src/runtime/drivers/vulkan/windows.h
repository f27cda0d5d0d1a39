#pragma once

#include <optional>

#include "runtime/drivers/vulkan/memory.h"

/// Fits a dispatch's buffers, of any number and size, into a few storage bindings (format/target/spirv_abi.h).
namespace isorun::runtime::vulkan {

struct WindowPlan {
  /// What to bind, in order. There are kWindows at most.
  std::vector<Extent> windows;
  /// For each buffer, its parameter slot and its specialisation constant.
  std::vector<uint64_t> positions;
  std::vector<uint32_t> choices;
};

/// Nothing if the buffers lie too far apart or are too large. Empty buffers are given the start of the first window.
std::optional<WindowPlan> plan_windows(const std::vector<Extent>& buffers);

/// The smallest buffers, as few as will do, that must be copied side by side for plan_windows to succeed. Nothing if
/// even all of them will not do.
std::optional<std::vector<size_t>> choose_gathered(const std::vector<Extent>& buffers);

/// Moves the `gathered` buffers to consecutive granules from `start` on, and gives the bytes that they take.
uint64_t gather(std::vector<Extent>& buffers, std::span<const size_t> gathered, const Extent& start);

}  // namespace isorun::runtime::vulkan
