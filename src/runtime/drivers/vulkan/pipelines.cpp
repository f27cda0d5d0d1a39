#include "runtime/drivers/vulkan/pipelines.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/parallel.h"
#include "format/target/spirv_abi.h"
#include "runtime/device/host_limits.h"
#include "runtime/device/thread_pool.h"

namespace isorun::runtime::vulkan {
namespace {

namespace abi = spirv_abi;

/// An image's words, copied because a module file need not align them.
std::vector<uint32_t> words_of(const Bytes& image, std::string_view kernel) {
  constexpr uint32_t kMagic = 0x07230203;
  constexpr size_t kHeaderWords = 5;
  std::vector<uint32_t> words(image.size() / 4);
  if (!words.empty()) std::memcpy(words.data(), image.data(), words.size() * 4);
  if (image.size() % 4 != 0 || words.size() < kHeaderWords || words[0] != kMagic) {
    device_error("kernel {} is not SPIR-V: compile the model again", kernel);
  }
  return words;
}

}  // namespace

Pipelines::Pipelines(const Context& context, const module::Code& code, const Target& target)
    : context_(context), code_(code), target_(target), windowed_(!target.has(abi::kDeviceAddress)) {
  check_limits();
  create_layout();
  if (!windowed_) prepare(plain_variants());
}

std::vector<Variant> Pipelines::plain_variants() const {
  std::vector<Variant> all;
  for (int32_t kernel = 0; kernel < std::ssize(code_.kernels); ++kernel) all.push_back({kernel});
  return all;
}

void Pipelines::check_limits() const {
  const Adapter& adapter = context_.adapter();
  const Target& offered = adapter.info.target;
  for (const module::KernelInfo& kernel : code_.kernels) {
    if (kernel.threads <= offered.max_threads && kernel.shared_bytes <= offered.shared_bytes) continue;
    device_error(
        "kernel {} needs {} threads and {} bytes of shared memory, and {} has {} and {}: compile for this device",
        kernel.name, kernel.threads, kernel.shared_bytes, adapter.info.name, offered.max_threads, offered.shared_bytes);
  }
}

void Pipelines::create_layout() {
  constexpr std::string_view kDoing = "make a pipeline layout";
  std::vector<VkDescriptorSetLayoutBinding> bindings{
      {abi::kUniformBinding, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT}};
  for (uint32_t i = 0; windowed_ && i < abi::kWindows; ++i) {
    bindings.push_back(
        {abi::kFirstWindowBinding + i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  }
  set_layout_ = context_.create(context_.vkCreateDescriptorSetLayout, context_.vkDestroyDescriptorSetLayout,
                                {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                 .bindingCount = static_cast<uint32_t>(bindings.size()),
                                 .pBindings = bindings.data()},
                                kDoing);
  const VkDescriptorSetLayout set = set_layout();
  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0, abi::kPushedSlots * sizeof(Bits)};
  layout_ = context_.create(context_.vkCreatePipelineLayout, context_.vkDestroyPipelineLayout,
                            {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                             .setLayoutCount = 1,
                             .pSetLayouts = &set,
                             .pushConstantRangeCount = 1,
                             .pPushConstantRanges = &pushed},
                            kDoing);
}

void Pipelines::prepare(std::vector<Variant> variants) {
  const std::lock_guard lock(mutex_);
  std::erase_if(variants, [&](const Variant& variant) { return pipelines_.contains(variant); });
  if (variants.empty()) return;
  std::ranges::sort(variants);
  variants.erase(std::unique(variants.begin(), variants.end()), variants.end());
  std::vector<Owned<VkPipeline>> made(variants.size());
  parallel_for(variants.size(), available_cpus(), [&](size_t i) { made[i] = create(variants[i]); });
  for (size_t i = 0; i < variants.size(); ++i) pipelines_.emplace(std::move(variants[i]), std::move(made[i]));
}

Owned<VkPipeline> Pipelines::create(const Variant& variant) const {
  const module::KernelInfo& kernel = code_.kernels[variant.kernel];
  const std::string doing = format("compile kernel {}", kernel.name);
  const std::vector<uint32_t> words = words_of(code_.images[kernel.image], kernel.name);
  const Owned<VkShaderModule> shader = context_.create(
      context_.vkCreateShaderModule, context_.vkDestroyShaderModule,
      {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = words.size() * 4, .pCode = words.data()},
      doing);
  context_.instance().check_validation();

  const auto count = static_cast<uint32_t>(variant.windows.size());
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t i = 0; i < count; ++i) entries.push_back({i, i * 4, 4});
  entries.push_back({abi::kFlexibleConstant, count * 4, 4});
  std::vector<uint32_t> values = variant.windows;
  values.push_back(variant.flexible ? 1 : 0);
  const VkSpecializationInfo constants{count + 1, entries.data(), values.size() * 4, values.data()};

  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = shader.get(),
                                             .pName = "main",
                                             .pSpecializationInfo = &constants},
                                   .layout = layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(target_.subgroup_size)};
  if (target_.has(feature::kSubgroupShuffle)) {
    if (context_.adapter().subgroup_size_varies) chain(info.stage, subgroup);
    if (kernel.threads % target_.subgroup_size == 0) {
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
  }
  if (context_.adapter().keeps_statistics) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(context_.vkCreateComputePipelines(context_.device(), VK_NULL_HANDLE, 1, &info, nullptr, &pipeline), doing);
  return {context_.device(), pipeline, context_.vkDestroyPipeline};
}

}  // namespace isorun::runtime::vulkan
