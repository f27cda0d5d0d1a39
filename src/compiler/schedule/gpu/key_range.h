#pragma once

#include "compiler/schedule/masks.h"
#include "compiler/schedule/writer.h"

/// Block skipping. A formula or a launch of its own finds the keys that each query sees, once for all the heads that
/// share a mask, and each group then walks only through those of its queries.
namespace isorun::compiler::schedule {

struct AttentionOperands;

struct KeyTable {
  /// For each query: its first key, the end of its keys, and whether all between are plain. I32 expressions over the
  /// group's axes, which are constants and host values if there is no table.
  Expr first;
  Expr end;
  Expr is_plain;
  /// The score where that holds.
  Expr plain_score;

  /// Whether groups have different keys to go through.
  bool skips_keys() const { return !first.is_host_value() || !end.is_host_value(); }
};

/// Adds the launch that fills the table, if the score has a mask and no formula will do. It runs where the host value
/// `is_filled` holds.
KeyTable add_key_table(const Attention& group, const Expr& is_filled, const Target& target, Plan& plan);

/// The steps of a group, which are the same for all its threads.
struct KeyRange {
  Expr first_step;
  Expr steps;
  /// Between these, all keys exist and are plain for all the queries.
  Expr plain_first;
  Expr plain_end;

  Expr is_plain(const Expr& first_key, int keys) const {
    return ge(first_key, plain_first) & le(first_key + keys, plain_end);
  }
};

/// Reads the table for `queries` from `first_query` on. Every thread must get here, after the inputs are ready.
KeyRange read_key_range(Writer& writer, const AttentionOperands& attention, const ExprMap& batch,
                        const Expr& first_query, int queries, int step_keys);

}  // namespace isorun::compiler::schedule
