#pragma once

#include "tools/harness/results/results.h"

/// Whatever a name or message holds, each of these shows it as text.
namespace isorun::tools::harness {

/// A test suite for each column, and one for the problems of the run itself.
std::string to_junit(const Results& results);

/// The counts, and a table for tracking failures.
std::string to_markdown(const Results& results);

/// One page that needs no other file.
std::string to_html(const Results& results);

}  // namespace isorun::tools::harness
