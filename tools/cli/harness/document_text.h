#pragma once

#include "tools/harness/report/document.h"

namespace isorun::tools::cli {

/// For a terminal: nothing is folded, and the title comes last, where it stays in sight.
std::string document_text(const harness::Document& document);

}  // namespace isorun::tools::cli
