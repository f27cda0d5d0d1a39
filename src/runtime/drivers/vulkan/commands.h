#pragma once

#include "runtime/drivers/vulkan/memory.h"

namespace isorun::runtime::vulkan {

/// A command buffer with a pool of its own.
class Commands {
 public:
  explicit Commands(const Context& context);

  VkCommandBuffer get() const { return buffer_; }

  /// Drops what was recorded before.
  void begin(VkCommandBufferUsageFlags usage = 0);
  void end();

  /// Orders later dispatches after earlier ones.
  void compute_barrier();
  /// Orders later dispatches and copies after earlier ones, those of earlier submissions too.
  void full_barrier();
  /// Lets the host read what earlier copies wrote.
  void host_barrier();
  void copy(const Extent& source, const Extent& destination);

 private:
  void barrier(VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to, VkAccessFlags accessed);

  const Context* context_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
};

}  // namespace isorun::runtime::vulkan
