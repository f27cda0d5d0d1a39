#pragma once

#include "format/target/target.h"

/// Code that gives the same bits on every device, by the arithmetic of docs/using/numerics.md. The promise is a
/// property of the Target that the code is compiled for, and so reaches every generator and the module file.
namespace isorun {

namespace feature {
/// Unlike the other features, it asks nothing of the device.
inline constexpr std::string_view kReproducible = "reproducible";
}  // namespace feature

/// `target` with that promise. Throws a UserError if its kind of device cannot keep it.
Target make_reproducible(Target target);

inline bool is_reproducible(const Target& target) { return target.has(feature::kReproducible); }

/// Whether all arithmetic on floats is done in integers, at some hundred instructions an operation.
bool emulates_all_floats(const Target& target);

}  // namespace isorun
