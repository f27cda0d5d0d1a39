#pragma once

#include <string>

/// StableHLO's tests compare their own results, with operations named check.expect_*, and fail their run if one is
/// wrong.
namespace isorun::tools::harness {

bool checks_itself(const std::string& model_path);

/// Whether the message of a failed run is that of such a comparison.
bool reports_mismatch(std::string_view message);

}  // namespace isorun::tools::harness
