#pragma once

#include "compiler/schedule/key_table.h"

/// Flash-Decoding, for a few queries over many keys: groups take a share of the keys each, and a second launch weighs
/// their results by their sums of exponentials.
namespace isorun::compiler::schedule {

struct KeyShares {
  /// The attention over one share, whose number is its first axis. Its results go to a temporary.
  Attention part;
  KeyTable table;
  /// A Load, over the axes of `part`, of where each query's greatest score goes. Its sum of exponentials follows.
  Expr statistics;
};

/// Adds all the launches, of which `attend` adds that for the shares. Blocks of `block` keys are dealt to at most
/// `most` shares in turn, so that all have work however little of a cache is filled. `table` is that of `whole`.
void attend_in_shares(const Attention& whole, const KeyTable& table, int64_t block, const Expr& most,
                      const Expr& applies, const Target& target, Plan& plan,
                      FunctionRef<void(const KeyShares&)> attend);

}  // namespace isorun::compiler::schedule
