#pragma once

#include "format/target/target.h"

namespace isorun {

/// Why a device that offers `device` cannot run code compiled for `code`, a target of its kind; "" if it can.
std::string why_not_runnable(const Target& code, const Target& device);

/// Why the compiler can make no code for a device that a driver has described; "" if it can.
std::string why_not_compilable(const Target& device);

}  // namespace isorun
