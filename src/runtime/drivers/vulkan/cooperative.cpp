#include "runtime/drivers/vulkan/cooperative.h"

#include <algorithm>

#include "format/target/matrix_instructions.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";
constexpr const char* kBFloat16Extension = "VK_KHR_shader_bfloat16";
constexpr const char* kLayoutExtension = VK_KHR_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_EXTENSION_NAME;
/// The releases of Vulkan that brought the first two.
constexpr uint32_t kMatrixRelease = VK_MAKE_API_VERSION(0, 1, 3, 255);
constexpr uint32_t kBFloat16Release = VK_MAKE_API_VERSION(0, 1, 4, 311);

// VkComponentTypeKHR and VkScopeKHR.
constexpr uint32_t kFloat16 = 0;
constexpr uint32_t kFloat32 = 1;
constexpr uint32_t kInt8 = 3;
constexpr uint32_t kInt32 = 5;
constexpr uint32_t kBFloat16 = 1000141000;
constexpr uint32_t kSubgroupScope = 3;

constexpr uint32_t kNvidia = 0x10de;

/// VkCooperativeMatrixPropertiesKHR.
struct Multiplication {
  VkStructureType sType = static_cast<VkStructureType>(1000506001);
  void* pNext = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t k = 0;
  uint32_t left = 0;
  uint32_t right = 0;
  uint32_t sums = 0;
  uint32_t result = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;

  uint32_t volume() const { return rows * columns * k; }

  /// Tiles are made of blocks of 16, and a line of a matrix is at least 16 bytes.
  bool suits(uint32_t operand_type, int subgroup_size) const {
    const auto is_side = [](uint32_t size) { return size == 8 || size == 16; };
    const bool has_sums = operand_type == kInt8 ? sums == kInt32 && k >= 16 && saturates == VK_FALSE : sums == kFloat32;
    return left == operand_type && right == operand_type && has_sums && result == sums && scope == kSubgroupScope &&
           is_side(rows) && is_side(columns) && (is_side(k) || k == 32) && subgroup_size <= 64;
  }
};

std::vector<Multiplication> list_multiplications(const Instance& instance, const Adapter& adapter) {
  using List = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Multiplication*);
  const auto list = reinterpret_cast<List>(instance.find("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return {};
  return list_of<Multiplication>([&](uint32_t* count, Multiplication* items) {
    check(list(adapter.handle, count, items), "list cooperative matrices");
  });
}

void add_largest(Target& target, const std::vector<Multiplication>& offered, DType type, uint32_t operand_type) {
  Multiplication best;
  for (const Multiplication& each : offered) {
    if (each.suits(operand_type, target.subgroup_size) && each.volume() > best.volume()) best = each;
  }
  if (best.volume() == 0) return;
  target.features.push_back(cooperative_feature(
      type, {static_cast<int>(best.rows), static_cast<int>(best.columns), static_cast<int>(best.k)}));
}

}  // namespace

void add_cooperative_matrices(const Instance& instance, Adapter& adapter) {
  Target& target = adapter.info.target;
  const auto offers = [&](const char* extension, uint32_t release) {
    return has_extension(adapter.extensions, extension) && instance.allows(release);
  };
  if (!target.has(feature::kSmallInts) || !target.has(feature::kSubgroupShuffle) ||
      !offers(kMatrixExtension, kMatrixRelease) || !has_extension(adapter.extensions, kLayoutExtension)) {
    return;
  }
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan12Features core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  CooperativeFeatures features;
  chain(all, core);
  chain(all, features.matrices);
  chain(all, features.shared_layout);
  if (offers(kBFloat16Extension, kBFloat16Release)) chain(all, features.bfloat16);
  instance.vkGetPhysicalDeviceFeatures2(adapter.handle, &all);
  if (!features.matrices.offered || !core.vulkanMemoryModel || !core.vulkanMemoryModelDeviceScope ||
      !core.shaderFloat16 || !features.shared_layout.workgroupMemoryExplicitLayout16BitAccess) {
    return;
  }
  const std::vector<Multiplication> offered = list_multiplications(instance, adapter);
  add_largest(target, offered, DType::F16, kFloat16);
  if (features.shared_layout.workgroupMemoryExplicitLayout8BitAccess) add_largest(target, offered, DType::I8, kInt8);
  if (features.bfloat16.type && features.bfloat16.matrices) add_largest(target, offered, DType::BF16, kBFloat16);
  const auto is_fragment = [&](const Multiplication& each) {
    return each.suits(kFloat16, target.subgroup_size) && each.rows == 16 && each.columns == 8 && each.k == 16;
  };
  // Opening the device puts this to the test.
  if (adapter.properties.vendorID == kNvidia && target.subgroup_size == 32 && std::ranges::any_of(offered, is_fragment))
    target.features.emplace_back(feature::kMatrixFragments);
}

bool has_cooperative_matrices(const Target& target) {
  return cooperative_shape(target, DType::F16) || cooperative_shape(target, DType::BF16) ||
         cooperative_shape(target, DType::I8);
}

void enable_cooperative_matrices(const Target& target, CooperativeFeatures& features, VkDeviceCreateInfo& info,
                                 std::vector<const char*>& extensions) {
  if (!has_cooperative_matrices(target)) return;
  features.matrices.offered = VK_TRUE;
  features.shared_layout.workgroupMemoryExplicitLayout = VK_TRUE;
  features.shared_layout.workgroupMemoryExplicitLayout16BitAccess = VK_TRUE;
  features.shared_layout.workgroupMemoryExplicitLayout8BitAccess = cooperative_shape(target, DType::I8).has_value();
  chain(info, features.matrices);
  chain(info, features.shared_layout);
  extensions.insert(extensions.end(), {kMatrixExtension, kLayoutExtension});
  if (!cooperative_shape(target, DType::BF16)) return;
  features.bfloat16.type = features.bfloat16.matrices = VK_TRUE;
  chain(info, features.bfloat16);
  extensions.push_back(kBFloat16Extension);
}

}  // namespace isorun::runtime::vulkan
