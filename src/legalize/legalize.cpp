#include "legalize/legalize.h"

#include <algorithm>

#include "legalize/passes.h"
#include "legalize/rewriter.h"

namespace isorun::kernel {

Kernel legalize(const Kernel& kernel, const Target& target) {
  Kernel result = kernel;
  const auto holds_bools = [](const Memory& memory) { return memory.element == DType::Bool; };
  if (std::ranges::any_of(result.memories, holds_bools) ||
      uses_type(result, [](DType type) { return is_storage_only(type); })) {
    result = lower_storage_types(result, target.has(feature::kFloat16));
  }
  return result;
}

}  // namespace isorun::kernel
