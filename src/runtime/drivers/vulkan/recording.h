#pragma once

#include "runtime/drivers/vulkan/steps.h"
#include "runtime/drivers/vulkan/stream.h"

namespace isorun::runtime::vulkan {

/// A command buffer that may be submitted any number of times.
class Recording {
 public:
  /// A fixed recording, which has the batch's arguments in its commands. With `timestamps`, dispatches run one at a
  /// time, and a timestamp is written before them and after each.
  Recording(const RecordingResources& resources, const Batch& batch, VkQueryPool timestamps = VK_NULL_HANDLE);
  /// A flexible recording, whose kernels find their arguments in a buffer.
  Recording(const RecordingResources& resources, Steps steps);

  /// Those that a flexible recording was made from.
  const Steps& steps() const { return steps_; }
  /// Gives the next submissions the arguments of `steps`, which must be such as can_run allows.
  void set_arguments(const Steps& steps);

  /// The last submission must be finished before the recording is destroyed.
  void submit(Stream& stream);
  Stream::Ticket last_ticket() const { return last_ticket_; }

 private:
  /// Where a step's slots lie in `parameters_`, with its grid after them, and the set that shows them.
  struct Binding {
    Range slots;
    VkDescriptorSet set = VK_NULL_HANDLE;
  };

  void record(const Steps& steps, VkQueryPool timestamps);
  void place_parameters(const Steps& steps);
  void write_descriptors(const Steps& steps);
  void record_step(const Step& step, const Binding& binding);
  void record_dispatch(const Step& step, const Binding& binding);

  const RecordingResources& resources_;
  Steps steps_;
  std::optional<Block> scratch_;
  std::vector<Binding> bindings_;
  std::shared_ptr<Memory> parameters_;
  /// New contents for `parameters_`, until the next submission uploads them.
  std::vector<Bits> pending_;
  Owned<VkDescriptorPool> descriptors_;
  Commands commands_;
  Stream::Ticket last_ticket_ = 0;
};

}  // namespace isorun::runtime::vulkan
