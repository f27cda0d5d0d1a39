#pragma once

#include <optional>

#include "base/hash.h"

namespace isorun::cache {

/// The linker's digest of the program or library that holds this code, and so the compiler; nothing if it has none.
std::optional<Hash> build_identity();

}  // namespace isorun::cache
