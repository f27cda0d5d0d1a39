#pragma once

#include "compiler/schedule/gpu/attention_tiling.h"

/// The kernels for attention on GPUs, one for each kind of matrix unit. Each `target` must outlive its results.
namespace isorun::compiler::schedule {

struct AttentionKernel {
  std::string tiling;
  /// Adds its launches.
  std::function<void(const Attention&, const AttentionOperands&, Plan&)> write;

  std::string name() const { return tiling; }
};

using AttentionKernels = Variants<AttentionKernel>;

AttentionKernel warp_attention(const AttentionTiling& tiling, const Target& target);

/// The kernel on wgmma and the sizes that it is best for, which may be none.
Variant<AttentionKernel> warpgroup_attention(const AttentionOperands& attention, const Target& target);

/// Whether `target` has cooperative matrices of `type`, and the shared memory for keys and values of these sizes.
bool can_attend_cooperatively(DType type, int64_t key_size, int64_t value_size, const Target& target);
/// Up to `most` candidates, by estimated time.
std::vector<AttentionKernels> cooperative_attention(const AttentionOperands& attention, const Target& target,
                                                    size_t most);
/// As streaming_tiling.
AttentionKernel streaming_cooperative_attention(const AttentionOperands& attention, const Target& target);

/// `variants` with each choice made a kernel.
template <typename Choice>
AttentionKernels as_kernels(const Variants<Choice>& variants, const auto& kernel_for) {
  AttentionKernels kernels;
  for (const auto& [choice, applies] : variants) kernels.push_back({kernel_for(choice), applies});
  return kernels;
}

}  // namespace isorun::compiler::schedule
