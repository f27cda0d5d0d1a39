#pragma once

#include "runtime/drivers/vm/launch.h"

namespace isorun::runtime {

/// Runs workgroups as the GPU `target` would, checking as it goes. `target` outlives it.
std::unique_ptr<GroupInterpreter> make_sim_interpreter(const Target& target);

}  // namespace isorun::runtime
