#pragma once

#include "drivers/vulkan/pipelines.h"
#include "drivers/vulkan/stream.h"

namespace isorun::runtime::vulkan {

/// A batch as a command buffer, with its arguments in it, that may be submitted any number of times.
class Recording {
 public:
  /// What a queue lends to its recordings. It outlives them.
  struct Tools {
    const Context& context;
    Allocator& allocator;
    Pipelines& pipelines;
    /// Where empty buffers point, since a load that is masked off may read the start of its buffer.
    Extent placeholder;
    /// Receives 1 more than the number of a kernel that overruns the loop budget. Empty if the device has none.
    Extent alarm;
  };

  /// With `timestamps`, dispatches run one at a time, and a timestamp is written before them and after each.
  Recording(const Tools& tools, const Batch& batch, VkQueryPool timestamps = VK_NULL_HANDLE);

  /// The last submission must be finished before the recording is destroyed.
  void submit(Stream& stream);
  Stream::Ticket last_ticket() const { return last_ticket_; }

 private:
  /// A dispatch with its arguments worked out.
  struct Step {
    Variant variant;
    int64_t groups = 0;
    std::vector<bool> writes;
    std::vector<Bits> slots;
    std::vector<Extent> windows;
    /// The buffers as the batch has them and as the kernel sees them, and the places where the two differ.
    std::vector<Extent> buffers;
    std::vector<Extent> seen;
    std::vector<size_t> gathered;
    /// The part of `uniforms_` that holds the slots that are not pushed.
    Range uniform;
    VkDescriptorSet set = VK_NULL_HANDLE;
  };

  Step make_step(const Batch& batch, const Dispatch& dispatch) const;
  void pass_by_address(Step& step) const;
  void pass_by_window(std::vector<Step>& steps);
  void place_uniforms(std::vector<Step>& steps);
  void write_descriptors(std::vector<Step>& steps);
  void record_in_order(const std::vector<Step>& steps, VkQueryPool timestamps);
  void record_by_hazards(const std::vector<Step>& steps, const Batch& batch);
  void record_dispatch(const Step& step);

  const Tools& tools_;
  std::optional<Block> scratch_;
  std::shared_ptr<Memory> uniforms_;
  /// The contents of `uniforms_`, until the first submission uploads them.
  std::vector<Bits> pending_uniforms_;
  Owned<VkDescriptorPool> descriptors_;
  Commands commands_;
  Stream::Ticket last_ticket_ = 0;
};

}  // namespace isorun::runtime::vulkan
