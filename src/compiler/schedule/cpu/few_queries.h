#pragma once

#include "compiler/schedule/key_table.h"

/// Attention of a few queries over many keys, as in decoding, on targets without workgroups.
namespace isorun::compiler::schedule {

/// Whether each key, and each value, lies in one piece.
bool can_stream_keys(const Attention& group);

/// Adds launches that read the keys and values once, where they lie, for up to `most_queries`. They run where `applies`
/// holds.
void stream_keys(const Attention& group, const KeyTable& table, int64_t most_queries, const Expr& applies,
                 const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
