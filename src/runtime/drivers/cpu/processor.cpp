// Processors whose extensions the operating system reports. x86_64.cpp asks the processor itself.
#include "runtime/drivers/cpu/processor.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "format/target/processors.h"

namespace isorun::runtime {

#if defined(__aarch64__)
DeviceInfo describe_processor() {
  return {.name = "AArch64 processor", .target = aarch64_target("host", &os::has_arm_extension)};
}
#elif defined(__riscv)
DeviceInfo describe_processor() {
  // This program's own code needs the scalar extensions. Floats must be as wide as kernels take them to be, as kernels
  // save no more of a register.
#if defined(__riscv_m) && defined(__riscv_a) && defined(__riscv_c) && __riscv_flen == __riscv_xlen
  const int vector_bytes = __riscv_xlen == 64 ? os::riscv_vector_bytes() : 0;
  return {.name = "RISC-V processor", .target = riscv_target("host", __riscv_xlen, vector_bytes)};
#else
  device_error("the cpu device needs a runtime that is built for RV64GC or RV32IMAFC; use the vm device");
#endif
}
#elif !defined(__x86_64__)
DeviceInfo describe_processor() {
  device_error("the cpu device needs an x86-64, AArch64 or RISC-V processor; use the vm device");
}
#endif

}  // namespace isorun::runtime
