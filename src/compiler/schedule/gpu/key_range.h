#pragma once

#include "compiler/schedule/key_table.h"
#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

struct AttentionOperands;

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
