#pragma once

#include <map>

#include <mutex>
#include "runtime/drivers/vulkan/context.h"

namespace isorun::runtime::vulkan {

/// A kernel and, where buffers are bound, the window of each.
struct Variant {
  int32_t kernel = 0;
  std::vector<uint32_t> windows;
  /// Whether it reads its arguments from memory.
  bool flexible = false;

  auto operator<=>(const Variant&) const = default;
};

/// The pipelines of one Code, which all have one layout. Any thread may use it.
class Pipelines {
 public:
  /// Throws a DeviceError if a kernel asks for more than the device has.
  Pipelines(const Context& context, const module::Code& code, const Target& target);

  const module::Code& code() const { return code_; }
  const Target& target() const { return target_; }
  /// Whether buffers are bound as windows, and not given by address.
  bool windowed() const { return windowed_; }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  /// One for each kernel, with any bound buffers in the first window.
  std::vector<Variant> plain_variants() const;
  /// Makes those that are missing, in parallel.
  void prepare(std::vector<Variant> variants);
  VkPipeline get(const Variant& variant) const {
    const std::lock_guard lock(mutex_);
    return pipelines_.at(variant).get();
  }

 private:
  void check_limits() const;
  void create_layout();
  Owned<VkPipeline> create(const Variant& variant) const;

  const Context& context_;
  const module::Code& code_;
  const Target& target_;
  bool windowed_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  mutable std::mutex mutex_;
  std::map<Variant, Owned<VkPipeline>> pipelines_;
};

}  // namespace isorun::runtime::vulkan
