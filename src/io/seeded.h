#pragma once

#include "base/host_tensor.h"

namespace isorun::io {

/// Pseudo-random elements that depend on `name` alone, and are the same on every machine.
HostTensor seeded_tensor(std::string_view name, DType type, const std::vector<int64_t>& shape);
/// The same for strings, each of which spells a small number.
HostTensor seeded_text(std::string_view name, const std::vector<int64_t>& shape);

}  // namespace isorun::io
