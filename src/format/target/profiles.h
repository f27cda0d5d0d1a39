#pragma once

#include "format/target/target.h"

/// Profiles: named targets, which can be compiled for with no device and no driver.
namespace isorun {

/// `vm` has one target and no names. `sim` has every GPU's and CPU's profile, beside one of its own.
std::vector<Target> profiles_of(DeviceKind kind);

/// Throws a UserError, which lists the names, if there is no such profile.
Target find_profile(DeviceKind kind, std::string_view name);

/// The targets of the two interpreters, which are the same on every machine.
Target vm_target();
Target sim_target();

}  // namespace isorun
