#include "format/target/amd_gpu.h"

#include <algorithm>
#include "format/target/matrix_instructions.h"

namespace isorun {

AmdMatrixUnit amd_matrix_unit(std::string_view processor) {
  if (processor == "gfx90a" || processor.starts_with("gfx94")) return AmdMatrixUnit::Mfma;
  return processor.starts_with("gfx11") ? AmdMatrixUnit::Wmma : AmdMatrixUnit::None;
}

MatrixShape amd_matrix_shape(std::string_view processor, DType operands) {
  return {.k = operands == DType::I8 && processor.starts_with("gfx94") ? 32 : 16};
}

bool is_known_amd_processor(std::string_view processor) {
  constexpr std::string_view kKnown =
      " gfx600 gfx601 gfx602 gfx700 gfx701 gfx702 gfx703 gfx704 gfx705 gfx801 gfx802 gfx803 gfx805 gfx810"
      " gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90a gfx90c gfx940 gfx941 gfx942"
      " gfx1010 gfx1011 gfx1012 gfx1013 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"
      " gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1200 gfx1201 ";
  return kKnown.find(' ' + std::string(processor) + ' ') != std::string_view::npos;
}

int amd_wave_size(std::string_view processor) {
  // RDNA begins at generation 10.
  return processor.starts_with("gfx1") ? 32 : 64;
}

Target amd_target(const AmdGpu& gpu) {
  Target target{.kind = DeviceKind::Hip,
                .name = std::string(gpu.processor),
                .architecture = std::string(gpu.processor),
                .index_type = DType::I32,
                .compute_units = gpu.multiprocessors,
                .vector_bytes = 16,
                .l2_bytes = gpu.l2_bytes,
                .max_threads = 1024,
                .subgroup_size = amd_wave_size(gpu.processor),
                .shared_bytes = gpu.shared_bytes};
  for (const std::string_view name :
       {feature::kInt64, feature::kFloat64, feature::kFloat16, feature::kSmallInts, feature::kSubgroupShuffle}) {
    target.features.emplace_back(name);
  }
  if (amd_matrix_unit(gpu.processor) != AmdMatrixUnit::None) {
    for (const DType operand_type : {DType::F16, DType::BF16, DType::I8})
      target.features.push_back(cooperative_feature(operand_type, amd_matrix_shape(gpu.processor, operand_type)));
  } else if (gpu.processor == "gfx906" || gpu.processor == "gfx908" || gpu.processor.starts_with("gfx103")) {
    target.features.emplace_back(feature::kPackedDot);
  }
  std::ranges::sort(target.features);
  return target;
}

std::vector<Target> amd_profiles() {
  // An MI210, an MI300X and a Radeon RX 7900 XTX.
  return {amd_target({"gfx90a", 104, 8 << 20}), amd_target({"gfx942", 304, 4 << 20}),
          amd_target({"gfx1100", 48, 6 << 20})};
}

}  // namespace isorun
