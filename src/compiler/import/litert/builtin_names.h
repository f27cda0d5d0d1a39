#pragma once

#include <cstdint>
#include <string>

namespace isorun::compiler::import::litert {

/// "CONV_2D" for 3, and "builtin 999" for a code that is newer than this list.
std::string builtin_name(int32_t code);

}  // namespace isorun::compiler::import::litert
