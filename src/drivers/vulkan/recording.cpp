#include "drivers/vulkan/recording.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "drivers/vulkan/windows.h"
#include "module/spirv_abi.h"
#include "runtime/hazards.h"

namespace isorun::runtime::vulkan {

namespace abi = module::spirv;

Recording::Recording(const Tools& tools, const Batch& batch, VkQueryPool timestamps)
    : tools_(tools), commands_(tools.context) {
  std::vector<Step> steps;
  for (const Dispatch& dispatch : batch.dispatches) steps.push_back(make_step(batch, dispatch));
  const bool windowed = tools_.pipelines.windowed();
  if (windowed) {
    pass_by_window(steps);
  } else {
    for (Step& step : steps) pass_by_address(step);
  }
  place_uniforms(steps);
  write_descriptors(steps);

  commands_.begin();
  commands_.full_barrier();
  // Windows show more than a dispatch's own bytes, and dispatches share the scratch memory.
  if (windowed || timestamps != VK_NULL_HANDLE) {
    record_in_order(steps, timestamps);
  } else {
    record_by_hazards(steps, batch);
  }
  commands_.end();
}

void Recording::submit(Stream& stream) {
  if (!pending_uniforms_.empty()) {
    stream.upload(std::as_bytes(std::span(pending_uniforms_)), extent_of({uniforms_.get(), 0, uniforms_->size()}));
    pending_uniforms_ = {};
  }
  stream.wait_for(last_ticket_);
  last_ticket_ = stream.submit(&commands_);
}

Recording::Step Recording::make_step(const Batch& batch, const Dispatch& dispatch) const {
  const module::KernelInfo& kernel = tools_.pipelines.code().kernels[dispatch.kernel];
  if (dispatch.groups > INT32_MAX) {
    device_error("kernel {} needs {} groups, and Vulkan code counts in 32 bits: use smaller inputs", kernel.name,
                 dispatch.groups);
  }
  const bool has_probe = tools_.pipelines.target().loop_budget > 0;
  Step step{.variant = {dispatch.kernel}, .groups = dispatch.groups, .writes = kernel.writes};
  for (const Range& range : std::span(batch.buffers).subspan(dispatch.first_buffer, kernel.writes.size())) {
    step.buffers.push_back(extent_of(range));
  }
  if (has_probe) {
    step.buffers.push_back(tools_.alarm);
    step.writes.push_back(true);
  }
  step.slots.resize(1 + step.buffers.size());
  const auto scalars = std::span(batch.scalars).subspan(dispatch.first_scalar, kernel.scalar_count);
  step.slots.insert(step.slots.end(), scalars.begin(), scalars.end());
  if (has_probe) {
    step.slots.push_back(tools_.alarm.size > 0 ? 2 : 0);
    step.slots.push_back(dispatch.kernel + 1);
  }
  return step;
}

void Recording::pass_by_address(Step& step) const {
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    const Extent& buffer = step.buffers[i].size > 0 ? step.buffers[i] : tools_.placeholder;
    step.slots[1 + i] = buffer.block->device_address() + buffer.offset;
  }
}

void Recording::pass_by_window(std::vector<Step>& steps) {
  uint64_t scratch_bytes = 0;
  for (Step& step : steps) {
    const auto gathered = choose_gathered(step.buffers);
    if (!gathered) {
      device_error(
          "kernel {} uses more than {} MiB at once, which needs buffer device addresses: use smaller inputs, or "
          "compile for a device that has them",
          tools_.pipelines.code().kernels[step.variant.kernel].name, abi::kWindows * abi::kWindowBytes >> 20);
    }
    step.gathered = *gathered;
    step.seen = step.buffers;
    scratch_bytes = std::max(scratch_bytes, gather(step.seen, step.gathered, {}));
  }
  // A block of its own, as choose_gathered assumed.
  if (scratch_bytes > 0) scratch_.emplace(tools_.context, scratch_bytes, Block::Place::Device);

  std::vector<Variant> variants;
  for (Step& step : steps) {
    if (scratch_) gather(step.seen, step.gathered, {&*scratch_});
    WindowPlan plan = plan_windows(step.seen).value();
    std::ranges::copy(plan.positions, step.slots.begin() + 1);
    step.windows = std::move(plan.windows);
    step.windows.resize(abi::kWindows, tools_.placeholder);
    step.variant.windows = std::move(plan.choices);
    variants.push_back(step.variant);
  }
  tools_.pipelines.prepare(std::move(variants));
}

void Recording::place_uniforms(std::vector<Step>& steps) {
  for (Step& step : steps) {
    if (step.slots.size() <= abi::kPushedSlots) continue;
    const size_t start = pending_uniforms_.size() * sizeof(Bits);
    pending_uniforms_.insert(pending_uniforms_.end(), step.slots.begin() + abi::kPushedSlots, step.slots.end());
    pending_uniforms_.resize(round_up(pending_uniforms_.size(), kGranule / sizeof(Bits)));
    step.uniform = {nullptr, start, pending_uniforms_.size() * sizeof(Bits) - start};
  }
  if (pending_uniforms_.empty()) return;
  uniforms_ = tools_.allocator.allocate(pending_uniforms_.size() * sizeof(Bits));
  for (Step& step : steps) step.uniform.memory = uniforms_.get();
}

void Recording::write_descriptors(std::vector<Step>& steps) {
  constexpr std::string_view kDoing = "make descriptor sets";
  const Context& context = tools_.context;
  const auto needs_set = [](const Step& step) { return step.uniform.size > 0 || !step.windows.empty(); };
  const auto count = static_cast<uint32_t>(std::ranges::count_if(steps, needs_set));
  if (count == 0) return;
  const std::array<VkDescriptorPoolSize, 2> sizes{
      {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count}, {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * abi::kWindows}}};
  descriptors_ = context.create(context.vkCreateDescriptorPool, context.vkDestroyDescriptorPool,
                                {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                 .maxSets = count,
                                 .poolSizeCount = sizes.size(),
                                 .pPoolSizes = sizes.data()},
                                kDoing);
  const VkDescriptorSetLayout layout = tools_.pipelines.set_layout();
  const VkDescriptorSetAllocateInfo one_set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                            .descriptorPool = descriptors_.get(),
                                            .descriptorSetCount = 1,
                                            .pSetLayouts = &layout};
  for (Step& step : steps) {
    if (!needs_set(step)) continue;
    check(context.vkAllocateDescriptorSets(context.device(), &one_set, &step.set), kDoing);
    const auto bind = [&](uint32_t binding, VkDescriptorType type, const Extent& extent) {
      const VkDescriptorBufferInfo buffer{extent.block->buffer(), extent.offset, extent.size};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = step.set,
                                       .dstBinding = binding,
                                       .descriptorCount = 1,
                                       .descriptorType = type,
                                       .pBufferInfo = &buffer};
      context.vkUpdateDescriptorSets(context.device(), 1, &write, 0, nullptr);
    };
    if (step.uniform.size > 0) bind(abi::kUniformBinding, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, extent_of(step.uniform));
    for (uint32_t i = 0; i < step.windows.size(); ++i) {
      bind(abi::kFirstWindowBinding + i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, step.windows[i]);
    }
  }
}

void Recording::record_in_order(const std::vector<Step>& steps, VkQueryPool timestamps) {
  const Context& context = tools_.context;
  uint32_t query = 0;
  const auto stamp = [&] {
    if (timestamps == VK_NULL_HANDLE) return;
    context.vkCmdWriteTimestamp(commands_.get(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, query++);
  };
  if (timestamps != VK_NULL_HANDLE) {
    context.vkCmdResetQueryPool(commands_.get(), timestamps, 0, static_cast<uint32_t>(steps.size()) + 1);
  }
  stamp();
  for (const Step& step : steps) {
    for (const size_t i : step.gathered) commands_.copy(step.buffers[i], step.seen[i]);
    if (!step.gathered.empty()) commands_.full_barrier();
    record_dispatch(step);
    if (!step.gathered.empty()) commands_.full_barrier();
    for (const size_t i : step.gathered) {
      if (step.writes[i]) commands_.copy(step.seen[i], step.buffers[i]);
    }
    stamp();
    if (scratch_) {
      commands_.full_barrier();
    } else {
      commands_.compute_barrier();
    }
  }
}

/// A barrier holds up every dispatch, so each is moved up to follow the first barrier that it may.
void Recording::record_by_hazards(const std::vector<Step>& steps, const Batch& batch) {
  const auto predecessors = direct_predecessors(batch, tools_.pipelines.code());
  std::vector<int> levels(steps.size(), 0);
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int32_t earlier : predecessors[i]) levels[i] = std::max(levels[i], levels[earlier] + 1);
  }
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(levels[i], i); });

  int level = 0;
  for (const size_t i : order) {
    if (levels[i] != level) commands_.compute_barrier();
    level = levels[i];
    record_dispatch(steps[i]);
  }
}

void Recording::record_dispatch(const Step& step) {
  constexpr int64_t kGuaranteedGroups = 65535;
  const Context& context = tools_.context;
  const Pipelines& pipelines = tools_.pipelines;
  const VkCommandBuffer commands = commands_.get();
  const auto push = [&](const Bits* slots, size_t count) {
    context.vkCmdPushConstants(commands, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                               static_cast<uint32_t>(count * sizeof(Bits)), slots);
  };
  context.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.get(step.variant));
  if (step.set != VK_NULL_HANDLE) {
    context.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.layout(), 0, 1, &step.set, 0,
                                    nullptr);
  }
  push(step.slots.data(), std::min<size_t>(step.slots.size(), abi::kPushedSlots));

  const Bits most =
      pipelines.windowed() ? kGuaranteedGroups : context.adapter().properties.limits.maxComputeWorkGroupCount[0];
  const auto groups = static_cast<Bits>(step.groups);
  for (Bits first = 0; first < groups; first += most) {
    if (first > 0) push(&first, 1);
    context.vkCmdDispatch(commands, static_cast<uint32_t>(std::min(most, groups - first)), 1, 1);
  }
}

}  // namespace isorun::runtime::vulkan
