#pragma once

#include "format/module/module.h"

namespace isorun::module {

uint64_t weight_bytes(const Module& module);
/// Of those that the module holds itself.
uint64_t embedded_weight_bytes(const Module& module);
uint64_t code_bytes(const Executable& executable);

}  // namespace isorun::module
