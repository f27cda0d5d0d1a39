#pragma once

#include <cstdint>
#include <span>
#include <string>

/// What the system says about the machine, and about this process's share of it.
namespace isorun::os {

/// How many threads this process can keep busy at full speed, given its affinity and quotas. At least 1.
int usable_cpus();

/// The memory this process may fill before it is killed.
uint64_t memory_limit();

/// The most memory that this program has had resident; 0 if the system does not say.
uint64_t peak_resident_bytes();

/// The bytes of data cache at `level`, 1 or 2, for one core; 0 if the system does not say.
int64_t cache_bytes(int level);

/// "" if the system does not say.
std::string processor_name();

/// As `uname -m` prints it.
std::string architecture();

/// On AArch64: whether the processor has an extension, as LLVM spells it.
bool has_arm_extension(std::string_view name);

/// On x86-64: asks the system to let this process use AMX, and says whether it may.
bool permit_tile_registers();

/// On RISC-V: the bytes in a vector, up to 64; 0 without the V extension.
int riscv_vector_bytes();

/// Keeps this thread, and those that it starts, on these cores. False unless it was given them all.
bool pin_to_cores(std::span<const int> cores);

}  // namespace isorun::os
