#pragma once

#include <string_view>

#include "format/target/matrix_instructions.h"
#include "format/target/target.h"

namespace isorun {

/// The instructions with which an AMD GPU multiplies 16x16x16 matrices of F16 or BF16 into F32 sums.
enum class AmdMatrixUnit {
  None,
  Mfma,  ///< CDNA 2 and 3.
  Wmma,  ///< RDNA 3.
};

/// `processor` is as LLVM spells it: "gfx942".
AmdMatrixUnit amd_matrix_unit(std::string_view processor);
/// What one instruction of that unit multiplies.
MatrixShape amd_matrix_shape(std::string_view processor, DType operands);

/// Whether LLVM has a code generator for it. The runtime must know that too, and has no LLVM to ask.
bool is_known_amd_processor(std::string_view processor);

/// The threads of the waves that HIP runs on `processor`.
int amd_wave_size(std::string_view processor);

struct AmdGpu {
  std::string_view processor;
  int multiprocessors;
  int64_t l2_bytes;
  int64_t shared_bytes = 64 << 10;
};

Target amd_target(const AmdGpu& gpu);
std::vector<Target> amd_profiles();

}  // namespace isorun
