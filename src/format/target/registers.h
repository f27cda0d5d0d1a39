#pragma once

#include "format/target/target.h"

namespace isorun {

/// The 32-bit registers that a schedule may plan for in one thread of a GPU. The rest are left to the back end.
int thread_register_budget(const Target& target);

}  // namespace isorun
