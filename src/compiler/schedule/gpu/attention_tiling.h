#pragma once

#include "compiler/schedule/gpu/key_range.h"
#include "compiler/schedule/gpu/tile.h"
#include "compiler/schedule/variants.h"

namespace isorun::compiler::schedule {

/// The queries of one subgroup, and the multiple that every other size of a tile is padded to.
inline constexpr int kAttentionBlock = 16;
/// A subgroup's registers hold the mixtures of no longer values.
inline constexpr int kLargestHeadBytes = 512;

/// An Attention group as a batch of matrices. Its rows are the queries, and its columns run along a value.
struct AttentionOperands {
  ContractAxes axes;
  Expr key;
  MatrixOperand queries;
  MatrixOperand keys;
  MatrixOperand values;
  KeyTable key_table;
  /// Whether the target has asynchronous copies. Otherwise the next step's tiles wait in registers, as the queries do.
  bool has_copies = false;
  /// If the keys are one share of several: a Load, over the group's axes, of where each query's greatest score goes.
  /// Its sum of exponentials follows.
  Expr statistics;

  Expr query_count() const;
  /// The shape of the groups, if each takes `group_queries`.
  Exprs grid(int group_queries) const;
  /// A group's batch, and its first query. The last queries come first, since a causal mask gives them most work.
  std::pair<ExprMap, Expr> place_group(Writer& writer, int group_queries) const;
  /// Stores the statistics of a query, if they are wanted and it exists.
  void store_statistics(Writer& writer, const ExprMap& batch, const Expr& query, const Expr& peak, const Expr& total,
                        const Expr& condition) const;
  DType type() const { return keys.value.type(); }
};

AttentionOperands describe_attention(const Attention& group, const Target& target, FreshNames& names);

/// A group has `query_blocks` subgroups for each of its `slices`. Each slice takes `keys` of a step's keys.
struct AttentionTiling {
  int query_blocks = 1;
  int slices = 1;
  int keys = kAttentionBlock;

  std::string name() const { return format("attention_{}x{}_slices{}", queries(), step_keys(), slices); }
  int queries() const { return query_blocks * kAttentionBlock; }
  int step_keys() const { return slices * keys; }
  int threads() const { return 32 * query_blocks * slices; }
};

/// What a tiling keeps in shared memory.
struct AttentionLayouts {
  int element_bytes = 2;
  /// Padded.
  int key_size = 0;
  int value_size = 0;
  bool has_one_step = false;
  /// How many steps' keys and values are there at once, and where those of the first begin.
  int stages = 2;
  int first_stage = 0;
  TileLayout queries;
  TileLayout keys;
  TileLayout values;
  int tile_elements = 0;
  /// These lie over the tiles.
  TileLayout accumulators;
  /// The F32 elements through which slices join.
  int board = 0;
};

AttentionLayouts attention_layouts(const AttentionOperands& attention, const AttentionTiling& tiling);

/// For a few queries over a long share of the keys, where only the speed of memory counts.
AttentionTiling streaming_tiling(const AttentionOperands& attention, const Target& target);

/// Up to `most` candidates, by estimated time.
std::vector<Variants<AttentionTiling>> list_attention_tilings(const AttentionOperands& attention, const Target& target,
                                                              size_t most);

}  // namespace isorun::compiler::schedule
