#pragma once

#include "format/module/module.h"

namespace isorun::module {

/// Whether all of its code gives the same bits on every device.
bool is_reproducible(const Module& module);

/// Throws a UserError, which names `path`, unless it does.
void require_reproducible(const Module& module, std::string_view path);

}  // namespace isorun::module
