#pragma once

#include "compiler/schedule/vector_loop.h"

/// Maps whose inputs lie along another axis than their results go a square tile at a time, transposed in registers.
namespace isorun::compiler::schedule {

inline constexpr int kTileSide = 16;
/// Lanes that lie closer than this are shuffled out of whole vectors anyway.
inline constexpr int64_t kLeastTileSide = 5;

/// Whether `load` is contiguous along `across`, and so far from it along `along` that tiles repay themselves.
bool is_worth_transposing(const Expr& load, const Expr& across, const Expr& along, const Target& target);

/// The outer axis along which an input is contiguous, where that beats reading along the last one. Otherwise 0.
Expr transposed_axis(const Rows& group, const Target& target);

/// The points of `across` from `first` on, by those of a trip along `along`, which ends at `end`.
struct TransposedTile {
  Expr across;
  Expr first;
  Expr along;
  Expr start;
  Expr end;
  /// The points of the trip.
  int lanes = kTileSide;
};

/// Reads the tile of `load`, which has no other axes of its group, into scratch. Gives the Load of it from there.
Expr read_transposed(Writer& writer, const Expr& load, const TransposedTile& tile);

/// Reads the tile of each load that is contiguous across it into scratch. Gives `stages` reading it from there, with
/// their axes still to be replaced. `at` places all the other axes.
std::vector<Stage> read_transposed(Writer& writer, std::vector<Stage> stages, const ExprMap& at,
                                   const TransposedTile& tile);

}  // namespace isorun::compiler::schedule
