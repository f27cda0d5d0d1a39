#include "format/target/registers.h"

#include "format/target/amd_gpu.h"

namespace isorun {

int thread_register_budget(const Target& target) {
  // LLVM takes up to a third more than planned on AMD GPUs. CDNA has a second file of registers to put that in, and
  // RDNA has 256 in all.
  const bool is_rdna = target.architecture.starts_with("gfx") && amd_wave_size(target.architecture) == 32;
  return is_rdna ? 176 : 240;
}

}  // namespace isorun
