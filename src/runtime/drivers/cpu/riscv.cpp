#if defined(__riscv) && defined(__linux__)
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#endif

#include <algorithm>

#include "base/error.h"
#include "runtime/drivers/cpu/instruction_sets.h"

namespace isorun::runtime {
namespace {

/// RV32IMAFC or RV64IMAFDC, with V unless `vector_bytes` is 0. Its code also runs where vectors are longer.
Target make_target(std::string name, int bits, int vector_bytes) {
  std::vector<std::string> features = {"m", "a", "f", "c"};
  if (bits == 64) features.emplace_back("d");
  if (vector_bytes > 0) features.emplace_back("v");
  // V promises 128 bits.
  for (int length = 256; length <= 8 * vector_bytes; length *= 2) features.push_back(format("zvl{}b", length));
  Target target = cpu_target(std::move(name), format("riscv{}", bits), bits, std::move(features));
  target.vector_bytes = std::max<int>(vector_bytes, sizeof(float));
  // Vector register 0 is for masks. Without vectors, sums of integers share the registers with addresses.
  target.vector_registers = vector_bytes > 0 ? 31 : 24;
  target.l2_bytes = 256 << 10;
  return target;
}

#if defined(__riscv) && defined(__linux__)

/// The bytes in a vector, as far as schedules have a use for them. Traps without V; 0 on a processor with the draft
/// 0.7 of V, which rejects this vector type. The assembler may not know the instruction.
int measure_vector() {
  constexpr unsigned long kWidest = 64;
  unsigned long bytes = 0;
  // vsetvli bytes, zero, e8, m1, ta, ma
  asm volatile(".insn i 0x57, 7, %0, zero, 0xc0" : "=r"(bytes));
  return static_cast<int>(std::min(bytes, kWidest));
}

/// Lets a child take the trap, so that this process's signal handlers stay as they are.
int measure_vector_in_child() {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGILL, [](int) { _exit(0); });
    _exit(measure_vector());
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

int host_vector_bytes() {
  if ((getauxval(AT_HWCAP) & 1 << ('V' - 'A')) != 0) return measure_vector();
  // A system that has riscv_hwprobe means what AT_HWCAP says. Older ones, such as QEMU 7, may leave V out.
  constexpr long kHwprobe = 258;
  const bool is_old = syscall(kHwprobe, nullptr, 0L, 0L, nullptr, 0L) != 0 && errno == ENOSYS;
  return is_old ? measure_vector_in_child() : 0;
}

#elif defined(__riscv)

int host_vector_bytes() { return 0; }

#endif

}  // namespace

std::vector<Target> riscv_profiles() {
  return {make_target("riscv64", 64, 0), make_target("riscv64v", 64, 16), make_target("riscv32", 32, 0)};
}

#if defined(__riscv)
DeviceInfo describe_processor() {
  // This program's own code needs the scalar extensions. Floats must be as wide as kernels take them to be, as kernels
  // save no more of a register.
#if defined(__riscv_m) && defined(__riscv_a) && defined(__riscv_c) && __riscv_flen == __riscv_xlen
  const int vector_bytes = __riscv_xlen == 64 ? host_vector_bytes() : 0;
  return {.name = "RISC-V processor", .target = make_target("host", __riscv_xlen, vector_bytes)};
#else
  device_error("the cpu device needs a runtime that is built for RV64GC or RV32IMAFC; use the vm device");
#endif
}
#endif

}  // namespace isorun::runtime
