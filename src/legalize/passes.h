#pragma once

#include "kernel/ir.h"
#include "target/target.h"

/// The steps of legalize(), in its order. Each may use the types that later ones remove.
namespace isorun::kernel {

/// Bool memories become U8, and storage-only types become the integers that hold their bits. F16 stays if
/// `keep_float16`, cast only to and from F32.
Kernel lower_storage_types(const Kernel& kernel, bool keep_float16);

}  // namespace isorun::kernel
