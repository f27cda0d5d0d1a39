#include "runtime/drivers/vulkan/recording.h"

#include <algorithm>
#include <array>

#include "format/target/spirv_abi.h"

namespace isorun::runtime::vulkan {
namespace {

namespace abi = spirv_abi;

/// The slots that a VkDispatchIndirectCommand takes.
constexpr size_t kGridSlots = 2;

bool needs_set(const Step& step) { return step.slots.size() > abi::kPushedSlots || !step.windows.empty(); }

}  // namespace

Recording::Recording(const RecordingResources& resources, const Batch& batch, VkQueryPool timestamps)
    : resources_(resources), commands_(resources.context) {
  record(fixed_steps(resources, batch, timestamps != VK_NULL_HANDLE, scratch_), timestamps);
}

Recording::Recording(const RecordingResources& resources, Steps steps)
    : resources_(resources), steps_(std::move(steps)), commands_(resources.context) {
  record(steps_, VK_NULL_HANDLE);
}

void Recording::set_arguments(const Steps& steps) {
  if (!parameters_) return;
  pending_.resize(parameters_->size() / sizeof(Bits));
  for (size_t i = 0; i < steps.size(); ++i) {
    if (bindings_[i].slots.size == 0) continue;
    Bits* const grid = std::ranges::copy(steps[i].slots, &pending_[bindings_[i].slots.offset / sizeof(Bits)]).out;
    grid[0] = static_cast<Bits>(steps[i].groups) | Bits{1} << 32;
    grid[1] = 1;
  }
}

void Recording::submit(Stream& stream) {
  if (!pending_.empty()) {
    stream.upload(std::as_bytes(std::span(pending_)), extent_of({parameters_.get(), 0, parameters_->size()}));
    pending_.clear();
  }
  stream.wait_for(last_ticket_);
  last_ticket_ = stream.submit(&commands_);
}

void Recording::record(const Steps& steps, VkQueryPool timestamps) {
  std::vector<Variant> variants;
  for (const Step& step : steps) variants.push_back(step.variant);
  resources_.pipelines.prepare(std::move(variants));
  place_parameters(steps);
  set_arguments(steps);
  write_descriptors(steps);

  const Context& context = resources_.context;
  uint32_t query = 0;
  const auto stamp = [&] {
    if (timestamps == VK_NULL_HANDLE) return;
    context.vkCmdWriteTimestamp(commands_.get(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, query++);
  };
  commands_.begin();
  commands_.full_barrier();
  if (timestamps != VK_NULL_HANDLE) {
    context.vkCmdResetQueryPool(commands_.get(), timestamps, 0, static_cast<uint32_t>(steps.size()) + 1);
  }
  stamp();
  for (size_t i = 0; i < steps.size(); ++i) {
    const bool waits = i > 0 && steps[i].waits;
    if (waits && scratch_) commands_.full_barrier();
    if (waits && !scratch_) commands_.compute_barrier();
    record_step(steps[i], bindings_[i]);
    stamp();
  }
  const auto is_mapped = [](const Extent& extent) {
    return extent.block != nullptr && extent.block->mapped() != nullptr;
  };
  if (std::ranges::any_of(steps, [&](const Step& step) { return std::ranges::any_of(step.buffers, is_mapped); })) {
    commands_.host_barrier();
  }
  commands_.end();
}

void Recording::place_parameters(const Steps& steps) {
  const uint64_t alignment =
      std::max<uint64_t>(resources_.context.adapter().properties.limits.minUniformBufferOffsetAlignment, 16);
  uint64_t bytes = 0;
  for (const Step& step : steps) {
    const bool has_slots = step.variant.flexible || needs_set(step);
    const uint64_t size = step.slots.size() * sizeof(Bits);
    bindings_.push_back({{nullptr, bytes, has_slots ? round_up(size, 16) : 0}});
    if (has_slots) bytes += round_up(size + kGridSlots * sizeof(Bits), alignment);
  }
  if (bytes == 0) return;
  parameters_ = resources_.allocator.allocate(bytes);
  for (Binding& binding : bindings_) binding.slots.memory = parameters_.get();
}

void Recording::write_descriptors(const Steps& steps) {
  constexpr std::string_view kDoing = "make descriptor sets";
  const Context& context = resources_.context;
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
  const VkDescriptorSetLayout layout = resources_.pipelines.set_layout();
  const VkDescriptorSetAllocateInfo one_set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                            .descriptorPool = descriptors_.get(),
                                            .descriptorSetCount = 1,
                                            .pSetLayouts = &layout};
  for (size_t number = 0; number < steps.size(); ++number) {
    const Step& step = steps[number];
    if (!needs_set(step)) continue;
    VkDescriptorSet& set = bindings_[number].set;
    check(context.vkAllocateDescriptorSets(context.device(), &one_set, &set), kDoing);
    const auto bind = [&](uint32_t binding, VkDescriptorType type, const Extent& extent) {
      const VkDescriptorBufferInfo buffer{extent.block->buffer(), extent.offset, extent.size};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = binding,
                                       .descriptorCount = 1,
                                       .descriptorType = type,
                                       .pBufferInfo = &buffer};
      context.vkUpdateDescriptorSets(context.device(), 1, &write, 0, nullptr);
    };
    bind(abi::kUniformBinding, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, extent_of(bindings_[number].slots));
    for (uint32_t i = 0; i < step.windows.size(); ++i) {
      bind(abi::kFirstWindowBinding + i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, step.windows[i]);
    }
  }
}

void Recording::record_step(const Step& step, const Binding& binding) {
  for (const size_t i : step.gathered) commands_.copy(step.buffers[i], step.seen[i]);
  if (!step.gathered.empty()) commands_.full_barrier();
  record_dispatch(step, binding);
  if (!step.gathered.empty()) commands_.full_barrier();
  for (const size_t i : step.gathered) {
    if (step.writes[i]) commands_.copy(step.seen[i], step.buffers[i]);
  }
}

void Recording::record_dispatch(const Step& step, const Binding& binding) {
  const Context& context = resources_.context;
  const Pipelines& pipelines = resources_.pipelines;
  const VkCommandBuffer commands = commands_.get();
  const auto push = [&](const Bits* slots, size_t count) {
    context.vkCmdPushConstants(commands, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                               static_cast<uint32_t>(count * sizeof(Bits)), slots);
  };
  context.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.get(step.variant));
  if (binding.set != VK_NULL_HANDLE) {
    context.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.layout(), 0, 1, &binding.set, 0,
                                    nullptr);
  }
  std::array<Bits, abi::kPushedSlots> pushed{};
  const size_t count = std::min(step.slots.size(), pushed.size());
  if (step.variant.flexible) {
    pushed[1] = parameters_->address() + binding.slots.offset;
  } else {
    std::copy_n(step.slots.begin(), count, pushed.begin());
  }
  push(pushed.data(), count);

  if (step.indirect) {
    const Extent slots = extent_of(binding.slots);
    context.vkCmdDispatchIndirect(commands, slots.block->buffer(), slots.offset + step.slots.size() * sizeof(Bits));
    return;
  }
  const auto most = static_cast<Bits>(resources_.most_groups());
  const auto groups = static_cast<Bits>(step.groups);
  for (Bits first = 0; first < groups; first += most) {
    if (first > 0) push(&first, 1);
    context.vkCmdDispatch(commands, static_cast<uint32_t>(std::min(most, groups - first)), 1, 1);
  }
}

}  // namespace isorun::runtime::vulkan
