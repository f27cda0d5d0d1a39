#pragma once

#include "tools/harness/bench/results.h"

/// The wording that reports on benchmarks share.
namespace isorun::tools::harness::bench {

/// The Measurement::engine of isorun itself.
inline constexpr std::string_view kOwnEngine = "isorun";

/// "1 run", "2 runs"
std::string counted(size_t count, std::string_view noun);

/// "3f2a9c1d0b (Fuse the bias)"
std::string commit_text(const Commit& commit);

/// "Xeon 8488C, 2 cores"
std::string hardware_text(const Machine& machine);
/// The same, with its host name and system.
std::string machine_text(const Machine& machine);

/// "wrong: output 0 differs", or "" if it did not fail.
std::string failure_text(const Measurement& measurement);

/// "3.4 MiB" or "120", as the counter's name says.
std::string counter_text(std::string_view counter, int64_t value);

}  // namespace isorun::tools::harness::bench
