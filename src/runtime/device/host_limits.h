#pragma once

#include <cstdint>

namespace isorun::runtime {

/// The most threads that a user may ask for.
inline constexpr int kMaxThreads = 4096;

/// How many threads this process can keep busy, given its affinity mask and its cgroups' quotas. At least 1.
int available_cpus();

/// The memory this process may fill before it is killed: the machine's, or its cgroups' limit if that is less.
uint64_t available_memory();

}  // namespace isorun::runtime
