#pragma once

#include <string_view>

namespace isorun {

/// The instructions with which an AMD GPU multiplies 16x16x16 matrices of F16 or BF16 into F32 sums.
enum class AmdMatrixUnit {
  None,
  Mfma,  ///< CDNA 2 and 3.
  Wmma,  ///< RDNA 3.
};

/// `processor` is as LLVM spells it: "gfx942".
AmdMatrixUnit amd_matrix_unit(std::string_view processor);

/// The threads of the waves that HIP runs on `processor`.
int amd_wave_size(std::string_view processor);

}  // namespace isorun
