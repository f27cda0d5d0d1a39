#pragma once

#include "base/hash.h"
#include "tools/protocol/value.h"

namespace isorun::tools::harness {

/// Covers the types, the shapes and every bit of the elements, and no names.
Hash digest_of(const protocol::Value& value);
Hash digest_of(const protocol::Values& values);

}  // namespace isorun::tools::harness
