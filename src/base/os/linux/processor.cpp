#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/os/machine.h"

namespace isorun::os {

#if defined(__x86_64__)
bool permit_tile_registers() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#elif defined(__aarch64__)
bool has_arm_extension(std::string_view name) {
  if (name == "i8mm" || name == "bf16") return (getauxval(AT_HWCAP2) & 1 << (name == "i8mm" ? 13 : 14)) != 0;
  const unsigned long bits = name == "lse"        ? 1 << 8
                             : name == "fullfp16" ? 1 << 9 | 1 << 10
                             : name == "dotprod"  ? 1 << 20
                                                  : 0;
  return bits != 0 && (getauxval(AT_HWCAP) & bits) == bits;
}
#elif defined(__riscv)
namespace {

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

}  // namespace

int riscv_vector_bytes() {
  if ((getauxval(AT_HWCAP) & 1 << ('V' - 'A')) != 0) return measure_vector();
  // A system that has riscv_hwprobe means what AT_HWCAP says. Older ones, such as QEMU 7, may leave V out.
  constexpr long kHwprobe = 258;
  const bool is_old = syscall(kHwprobe, nullptr, 0L, 0L, nullptr, 0L) != 0 && errno == ENOSYS;
  return is_old ? measure_vector_in_child() : 0;
}

#endif

}  // namespace isorun::os
