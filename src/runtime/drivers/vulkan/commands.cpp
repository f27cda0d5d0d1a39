#include "runtime/drivers/vulkan/commands.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr std::string_view kDoing = "record commands";
constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kShaderAccess = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;

}  // namespace

Commands::Commands(const Context& context)
    : context_(&context),
      pool_(context.create(
          context.vkCreateCommandPool, context.vkDestroyCommandPool,
          {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = context.adapter().queue_family},
          kDoing)) {
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_.get(),
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
  check(context.vkAllocateCommandBuffers(context.device(), &info, &buffer_), kDoing);
}

void Commands::begin(VkCommandBufferUsageFlags usage) {
  check(context_->vkResetCommandPool(context_->device(), pool_.get(), 0), kDoing);
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
  check(context_->vkBeginCommandBuffer(buffer_, &info), kDoing);
}

void Commands::end() { check(context_->vkEndCommandBuffer(buffer_), kDoing); }

void Commands::compute_barrier() { barrier(kCompute, VK_ACCESS_SHADER_WRITE_BIT, kCompute, kShaderAccess); }

void Commands::full_barrier() {
  constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT | kCompute | kTransfer;
  barrier(kAll, VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, kAll,
          kShaderAccess | VK_ACCESS_INDIRECT_COMMAND_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT |
              VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
}

void Commands::host_barrier() {
  barrier(kCompute | kTransfer, VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, VK_PIPELINE_STAGE_HOST_BIT,
          VK_ACCESS_HOST_READ_BIT);
}

void Commands::copy(const Extent& source, const Extent& destination) {
  const VkBufferCopy region{.srcOffset = source.offset, .dstOffset = destination.offset, .size = source.size};
  context_->vkCmdCopyBuffer(buffer_, source.block->buffer(), destination.block->buffer(), 1, &region);
}

void Commands::barrier(VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to,
                       VkAccessFlags accessed) {
  const VkMemoryBarrier memory{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = written, .dstAccessMask = accessed};
  context_->vkCmdPipelineBarrier(buffer_, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

}  // namespace isorun::runtime::vulkan
