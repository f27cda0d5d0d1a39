#pragma once

#include "compiler/schedule/ordered/points.h"

namespace isorun::compiler::schedule {

/// Whether a group sorts integers in lexicographic order. Tuples that tie are then equal, so any sort is stable.
bool is_lexicographic(const Sort& group);

/// A lexicographic sort of two I32 as one of an I64, which compares in one instruction. Any other as it is.
Sort with_packed_keys(Sort group);

/// A bitonic sorting network over the vectors of a CPU, for a tile of a lexicographic sort in a task's scratch.
class SortingNetwork {
 public:
  /// For up to `capacity` tuples like `like`. It is a power of two.
  SortingNetwork(Writer& writer, const Exprs& like, int64_t capacity);

  /// Sorts the `count` tuples that `input` gives, as far as the first `kept`. It gets a vector of places, and which of
  /// them exist.
  void sort(const Expr& count, const Expr& kept, FunctionRef<Exprs(const Expr&, const Expr&)> input);

  Exprs load(const Expr& place, const Expr& valid) const { return tile_.load(writer_, place, valid); }

 private:
  struct Extremes {
    Exprs least;
    Exprs greatest;
  };

  Expr lanes_at(const Expr& vector) const;
  Exprs partners(const Exprs& tuple, int pattern);
  Extremes extremes(const Exprs& first, const Exprs& second);
  Exprs exchange_lanes(const Exprs& tuple, int pattern);
  Exprs merge_lanes(Exprs tuple, int size);
  void exchange_vectors(const Tuples& list, const Expr& vectors, const Expr& distance, bool mirrors);
  void sort_vectors(const Tuples& list, const Expr& vectors);
  Exprs find_limit(const Tuples& list, const Expr& vectors, const Expr& kept);
  Expr drop_losers(const Expr& vectors, const Expr& kept, const Expr& groups);

  Writer& writer_;
  int lanes_;
  int64_t capacity_;
  /// Comes after, or ties with, every tuple.
  Exprs filler_;
  Tuples tile_;
};

}  // namespace isorun::compiler::schedule
