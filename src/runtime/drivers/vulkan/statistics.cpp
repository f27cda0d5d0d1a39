#include "runtime/drivers/vulkan/statistics.h"

#include "runtime/drivers/vulkan/pipelines.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr std::string_view kDoing = "read a kernel's statistics";

double number_of(const VkPipelineExecutableStatisticKHR& statistic) {
  switch (statistic.format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return statistic.value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: return static_cast<double>(statistic.value.i64);
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR: return static_cast<double>(statistic.value.u64);
    default: return statistic.value.f64;
  }
}

/// Of the pipeline's first executable. A compute pipeline has more only if the driver keeps several subgroup sizes.
std::vector<std::pair<std::string, double>> figures_of(const Context& context, VkPipeline pipeline) {
  const VkPipelineExecutableInfoKHR executable{.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                               .pipeline = pipeline};
  const auto statistics = list_of<VkPipelineExecutableStatisticKHR>(
      [&](uint32_t* count, VkPipelineExecutableStatisticKHR* items) {
        check(context.vkGetPipelineExecutableStatisticsKHR(context.device(), &executable, count, items), kDoing);
      },
      {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
  std::vector<std::pair<std::string, double>> figures;
  figures.reserve(statistics.size());
  for (const VkPipelineExecutableStatisticKHR& statistic : statistics)
    figures.emplace_back(statistic.name, number_of(statistic));
  return figures;
}

}  // namespace

std::vector<KernelStatistics> kernel_statistics(int index, const module::Code& code, const Target& target) {
  const Context context(DeviceKind::Vulkan, index, /*keeps_statistics=*/true);
  Pipelines pipelines(context, code, target);
  std::vector<Variant> variants = pipelines.plain_variants();
  pipelines.prepare(variants);
  std::vector<KernelStatistics> all;
  all.reserve(variants.size());
  for (const Variant& variant : variants)
    all.push_back({code.kernels[variant.kernel].name, figures_of(context, pipelines.get(variant))});
  return all;
}

}  // namespace isorun::runtime::vulkan
