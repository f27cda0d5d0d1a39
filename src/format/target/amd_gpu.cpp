#include "format/target/amd_gpu.h"

namespace isorun {

AmdMatrixUnit amd_matrix_unit(std::string_view processor) {
  if (processor == "gfx90a" || processor.starts_with("gfx94")) return AmdMatrixUnit::Mfma;
  return processor.starts_with("gfx11") ? AmdMatrixUnit::Wmma : AmdMatrixUnit::None;
}

int amd_wave_size(std::string_view processor) {
  // RDNA begins at generation 10.
  return processor.starts_with("gfx1") ? 32 : 64;
}

}  // namespace isorun
