#pragma once

#include "compiler/import/stablehlo/syntax.h"

namespace isorun::compiler::import::stablehlo {

/// The operations at the top of a file. Throws a NodeError that starts with "LINE:COLUMN: ".
///
/// The pretty form of an operation of an unknown dialect is passed over: it gets its name and place, and no more.
Region parse_text(std::string_view text);

}  // namespace isorun::compiler::import::stablehlo
