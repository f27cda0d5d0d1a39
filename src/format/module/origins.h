#pragma once

#include "base/format.h"
#include "format/module/module.h"

namespace isorun::module {

/// Such as "conv1 (Conv)", or "Conv" for a node with no name.
inline std::string origin_text(const Origin& origin) {
  return origin.name.empty() ? origin.op_type : format("{} ({})", origin.name, origin.op_type);
}

}  // namespace isorun::module
