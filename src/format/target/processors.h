#pragma once

#include "base/function_ref.h"
#include "format/target/target.h"

/// Targets for CPUs. Extensions are named as LLVM spells them.
namespace isorun {

/// The `compute_units` of a processor with many cores.
inline constexpr int kServerCores = 16;

using HasExtension = FunctionRef<bool(std::string_view)>;

Target x86_64_target(std::string name, HasExtension has);
Target aarch64_target(std::string name, HasExtension has);
/// RV32IMAFC or RV64IMAFDC, with V unless `vector_bytes` is 0. Its code also runs where vectors are longer.
Target riscv_target(std::string name, int bits, int vector_bytes);

std::vector<Target> cpu_profiles();

}  // namespace isorun
