#pragma once

#include "compiler/schedule/writer.h"

/// Moving lanes between vectors, on processors that do so in a few instructions.
namespace isorun::compiler::schedule {

bool has_shuffles(const Target& target);

/// A vector of `count` lanes, of which lane k is lane `source(k)` of `vectors` laid end to end. Each of those has
/// `lanes` lanes, or one that stands for all.
kernel::Value shuffle(Writer& writer, const kernel::Values& vectors, int lanes, int count,
                      FunctionRef<int(int)> source);

/// The columns of a square matrix, given its rows. Their number is a power of two.
kernel::Values transpose_lanes(Writer& writer, kernel::Values rows);

}  // namespace isorun::compiler::schedule
