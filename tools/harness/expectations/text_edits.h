#pragma once

#include "tools/harness/expectations/expectations.h"

/// Changes to the text of an expectations file that leave the rest of it, and its comments, as they are.
namespace isorun::tools::harness {

/// What takes the place of each of an entry's patterns. If that is nothing at all, the entry goes.
using Replacements = std::vector<std::vector<std::string>>;

/// The positions of all that lies before the entry stay right, so edit from the last entry to the first.
void replace_cases(std::string& text, const Expectation& entry, const Replacements& replacements);

void append_entry(std::string& text, const Expectation& entry);

}  // namespace isorun::tools::harness
