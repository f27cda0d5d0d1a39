#pragma once

#include "compiler/schedule/masks.h"
#include "compiler/schedule/writer.h"

/// Block skipping. A formula or a launch of its own finds the keys that each query sees, once for all the heads that
/// share a mask, and each group then walks only through those of its queries.
namespace isorun::compiler::schedule {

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

/// Where one thread takes several queries: computes the least span that holds the keys of them all.
KeySpan keys_seen(Writer& writer, const Attention& group, const KeyTable& table, const Expr& queries,
                  FunctionRef<ExprMap(const Expr&)> at_query);

}  // namespace isorun::compiler::schedule
