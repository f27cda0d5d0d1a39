#pragma once

#include "tools/harness/cases/case.h"
#include "tools/harness/expectations/expectations.h"

namespace isorun::tools::harness {

/// `old`, edited as little as will make it agree with `results`, which are of `cases`.
///
/// Cases that no longer fail as their entry says are taken out of it, as are patterns that match nothing. Failures that
/// then have no entry get one at the end.
Expectations updated(const Expectations& old, const Results& results, const std::vector<Case>& cases,
                     const Universe& universe);

/// Writes the file, with the byte order mark and line ends that it had.
void save(const Expectations& expectations);

}  // namespace isorun::tools::harness
