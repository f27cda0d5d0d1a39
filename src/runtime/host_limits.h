#pragma once

#include <cstdint>

namespace isorun::runtime {

/// How many threads this process can keep busy, given its affinity mask and its cgroups' quotas. At least 1.
int available_cpus();

/// The memory this process may fill before it is killed: the machine's, or its cgroups' limit if that is less.
uint64_t available_memory();

/// The most memory that this program has had resident; 0 if the system does not say.
uint64_t peak_resident_bytes();

}  // namespace isorun::runtime
