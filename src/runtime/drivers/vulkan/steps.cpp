#include "runtime/drivers/vulkan/steps.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "format/target/spirv_abi.h"
#include "runtime/device/hazards.h"
#include "runtime/drivers/vulkan/windows.h"

namespace isorun::runtime::vulkan {
namespace {

namespace abi = spirv_abi;

/// Between two barriers of a flexible recording. Every pair of them is compared at each submission.
constexpr size_t kMostSideBySide = 16;

/// All but the slots of the buffers.
Step make_step(const RecordingResources& resources, const Batch& batch, const Dispatch& dispatch) {
  const module::KernelInfo& kernel = resources.pipelines.code().kernels[dispatch.kernel];
  if (dispatch.groups > INT32_MAX) {
    device_error("kernel {} needs {} groups, and Vulkan code counts in 32 bits: use smaller inputs", kernel.name,
                 dispatch.groups);
  }
  const bool has_probe = resources.pipelines.target().loop_budget > 0;
  Step step{.variant = {dispatch.kernel},
            .groups = dispatch.groups,
            .own_buffers = kernel.writes.size(),
            .writes = kernel.writes};
  step.buffers.reserve(kernel.writes.size() + 1);
  for (const Range& range : std::span(batch.buffers).subspan(dispatch.first_buffer, kernel.writes.size())) {
    step.buffers.push_back(extent_of(range));
  }
  if (has_probe) {
    step.buffers.push_back(resources.alarm);
    step.writes.push_back(true);
  }
  step.slots.reserve(step.buffers.size() + kernel.scalar_count + 3);
  step.slots.resize(1 + step.buffers.size());
  const auto scalars = std::span(batch.scalars).subspan(dispatch.first_scalar, kernel.scalar_count);
  step.slots.insert(step.slots.end(), scalars.begin(), scalars.end());
  if (has_probe) {
    step.slots.push_back(resources.alarm.size > 0 ? 2 : 0);
    step.slots.push_back(dispatch.kernel + 1);
  }
  return step;
}

Steps make_steps(const RecordingResources& resources, const Batch& batch) {
  Steps steps;
  steps.reserve(batch.dispatches.size());
  for (const Dispatch& dispatch : batch.dispatches) steps.push_back(make_step(resources, batch, dispatch));
  return steps;
}

void pass_by_address(const RecordingResources& resources, Step& step) {
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    const Extent& buffer = step.buffers[i].size > 0 ? step.buffers[i] : resources.placeholder;
    step.slots[1 + i] = buffer.block->device_address() + buffer.offset;
  }
}

void pass_by_window(const RecordingResources& resources, Step& step, WindowPlan plan) {
  std::ranges::copy(plan.positions, step.slots.begin() + 1);
  step.windows = std::move(plan.windows);
  step.windows.resize(abi::kWindows, resources.placeholder);
  step.variant.windows = std::move(plan.choices);
}

/// Shows each step the least that it needs, gathering buffers that lie too far apart.
void pass_by_tight_windows(const RecordingResources& resources, Steps& steps, std::optional<Block>& scratch) {
  uint64_t scratch_bytes = 0;
  for (Step& step : steps) {
    const auto gathered = choose_gathered(step.buffers);
    if (!gathered) {
      device_error(
          "kernel {} uses more than {} MiB at once, which needs buffer device addresses: use smaller inputs, or "
          "compile for a device that has them",
          resources.pipelines.code().kernels[step.variant.kernel].name, abi::kWindows * abi::kWindowBytes >> 20);
    }
    step.gathered = *gathered;
    step.seen = step.buffers;
    scratch_bytes = std::max(scratch_bytes, gather(step.seen, step.gathered, {}));
  }
  // A block of its own, as choose_gathered assumed.
  if (scratch_bytes > 0) scratch.emplace(resources.context, scratch_bytes, Block::Place::Device);
  for (Step& step : steps) {
    if (scratch) gather(step.seen, step.gathered, {&*scratch});
    pass_by_window(resources, step, plan_windows(step.seen).value());
  }
}

/// Shows a step the whole of each block that it uses. False if they do not fit.
bool pass_by_whole_blocks(const RecordingResources& resources, Step& step) {
  std::vector<Extent> blocks;
  for (const Extent& buffer : step.buffers) {
    blocks.push_back(buffer.size > 0 ? Extent{buffer.block, 0, buffer.block->size()} : Extent{});
  }
  std::optional<WindowPlan> plan = plan_windows(blocks);
  if (!plan) return false;
  for (size_t i = 0; i < blocks.size(); ++i) plan->positions[i] += step.buffers[i].offset;
  pass_by_window(resources, step, std::move(*plan));
  return true;
}

/// A barrier holds up every dispatch, so each is moved up to follow the first barrier that it may.
Steps order_by_hazards(Steps steps, const std::vector<std::vector<int32_t>>& predecessors) {
  std::vector<int> levels(steps.size(), 0);
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int32_t earlier : predecessors[i]) levels[i] = std::max(levels[i], levels[earlier] + 1);
  }
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(levels[i], i); });

  Steps ordered;
  int level = 0;
  for (const size_t i : order) {
    ordered.emplace_back(std::move(steps[i])).waits = levels[i] != level;
    level = levels[i];
  }
  return ordered;
}

bool conflict(const Step& a, const Step& b) {
  for (size_t i = 0; i < a.own_buffers; ++i) {
    for (size_t j = 0; j < b.own_buffers; ++j) {
      if ((a.writes[i] || b.writes[j]) && a.buffers[i].overlaps(b.buffers[j])) return true;
    }
  }
  return false;
}

/// Whether step `last` conflicts with one of those from `first` on.
bool must_wait(const Steps& steps, size_t first, size_t last) {
  return std::ranges::any_of(std::span(steps).subspan(first, last - first),
                             [&](const Step& earlier) { return conflict(earlier, steps[last]); });
}

bool differ_in_sizes(const Step& a, const Step& b) {
  const auto scalars = [](const Step& step) { return std::span(step.slots).subspan(1 + step.buffers.size()); };
  return a.groups != b.groups || !std::ranges::equal(scalars(a), scalars(b));
}

}  // namespace

int64_t RecordingResources::most_groups() const {
  constexpr int64_t kGuaranteedGroups = 65535;
  return pipelines.windowed() ? kGuaranteedGroups : context.adapter().properties.limits.maxComputeWorkGroupCount[0];
}

Steps fixed_steps(const RecordingResources& resources, const Batch& batch, bool in_order,
                  std::optional<Block>& scratch) {
  Steps steps = make_steps(resources, batch);
  // Windows show more than a dispatch's own bytes, and dispatches share the scratch memory, so all of those wait.
  if (resources.pipelines.windowed()) {
    pass_by_tight_windows(resources, steps, scratch);
    return steps;
  }
  for (Step& step : steps) pass_by_address(resources, step);
  if (in_order) return steps;
  return order_by_hazards(std::move(steps), direct_predecessors(batch, resources.pipelines.code()));
}

std::optional<Steps> flexible_steps(const RecordingResources& resources, const Batch& batch) {
  Steps steps = make_steps(resources, batch);
  for (Step& step : steps) {
    if (step.groups > resources.most_groups()) return std::nullopt;
    step.variant.flexible = true;
    if (!resources.pipelines.windowed()) {
      pass_by_address(resources, step);
    } else if (!pass_by_whole_blocks(resources, step)) {
      return std::nullopt;
    }
  }
  return steps;
}

void loosen(Steps& steps, const Steps& earlier) {
  size_t first = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    const bool waited = !earlier.empty() && earlier[i].waits;
    step.waits = waited || !step.windows.empty() || i - first == kMostSideBySide || must_wait(steps, first, i);
    if (step.waits) first = i;
    // A grid that has not changed yet will, sooner or later, if the sizes that its kernel sees do.
    step.indirect = !earlier.empty() && (earlier[i].indirect || differ_in_sizes(step, earlier[i]));
  }
}

bool can_run(const Steps& recorded, const Steps& steps) {
  size_t first = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (recorded[i].waits) first = i;
    if (must_wait(steps, first, i) || (!recorded[i].indirect && recorded[i].groups != steps[i].groups)) return false;
  }
  return true;
}

}  // namespace isorun::runtime::vulkan
