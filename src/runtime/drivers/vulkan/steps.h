#pragma once

#include <optional>

#include "runtime/drivers/vulkan/memory.h"
#include "runtime/drivers/vulkan/pipelines.h"

/// Works out what the command buffer of a batch must hold.
namespace isorun::runtime::vulkan {

/// What a queue lends to its recordings. It outlives them.
struct RecordingResources {
  const Context& context;
  Allocator& allocator;
  Pipelines& pipelines;
  /// Where empty buffers point, since a load that is masked off may read the start of its buffer.
  Extent placeholder;
  /// Receives 1 more than the number of a kernel that overruns the loop budget. Empty if the device has none.
  Extent alarm;

  /// The most groups in one dispatch command.
  int64_t most_groups() const;
};

/// A dispatch with its arguments worked out.
struct Step {
  Variant variant;
  int64_t groups = 0;
  /// How many buffers are the batch's. The alarm may follow them.
  size_t own_buffers = 0;
  std::vector<bool> writes;
  std::vector<Bits> slots;
  std::vector<Extent> windows;
  /// The buffers as the batch has them and as the kernel sees them, and the places where the two differ.
  std::vector<Extent> buffers;
  std::vector<Extent> seen;
  std::vector<size_t> gathered;
  /// Whether all earlier steps must be finished first.
  bool waits = true;
  /// Whether the device reads the number of groups from memory.
  bool indirect = false;
};

using Steps = std::vector<Step>;

/// Steps for this batch alone. If `in_order` they run one at a time; else they are moved so as to need few barriers.
/// `scratch` is made if buffers must be gathered.
Steps fixed_steps(const RecordingResources& resources, const Batch& batch, bool in_order,
                  std::optional<Block>& scratch);

/// Steps whose pipelines and bindings depend only on the batch's kernels and, where buffers are bound, on the blocks
/// that those lie in. Nothing if the batch has no such form.
std::optional<Steps> flexible_steps(const RecordingResources& resources, const Batch& batch);

/// Makes flexible steps wait wherever they must, and at least where `earlier` ones do. What has changed since those
/// becomes indirect. `earlier` may be empty.
void loosen(Steps& steps, const Steps& earlier);

/// Whether commands recorded for `recorded` can run `steps`, which have the same pipelines and bindings.
bool can_run(const Steps& recorded, const Steps& steps);

}  // namespace isorun::runtime::vulkan
