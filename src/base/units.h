#pragma once

#include <cstdint>
#include <string>

namespace isorun {

/// "12 B", "3.4 MiB"
std::string bytes_text(uint64_t bytes);

/// "12.3 us", "4.56 ms"
std::string seconds_text(double seconds);

}  // namespace isorun
