#include "format/module/reproducibility.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/reproducible.h"

namespace isorun::module {

bool is_reproducible(const Module& module) {
  return std::ranges::all_of(module.executables,
                             [](const Executable& executable) { return isorun::is_reproducible(executable.target); });
}

void require_reproducible(const Module& module, std::string_view path) {
  if (!is_reproducible(module)) user_error("{}: the module is not reproducible; ask for that when compiling it", path);
}

}  // namespace isorun::module
