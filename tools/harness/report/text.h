#pragma once

#include "tools/harness/results/results.h"

/// The wording that all reports share.
namespace isorun::tools::harness {

/// Valid UTF-8 with no control characters but line ends and tabs. Other bytes are spelt out, as \x1b.
std::string printable(std::string_view text);

/// A result's message, what is known of it, and how to repeat it, a line or more each.
std::string details(const Result& result);

/// A row of headings, then for each column its label, how many results have each status, and its device.
std::vector<std::vector<std::string>> count_rows(const Results& results);

/// "passed: 12 results in 3.1 s"
std::string verdict(const Results& results);

}  // namespace isorun::tools::harness
