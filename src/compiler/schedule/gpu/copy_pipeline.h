#pragma once

#include "compiler/schedule/gpu/tensor_source.h"
#include "compiler/schedule/gpu/tile.h"

/// Warp specialisation. One thread, the producer, keeps tensor copies under way, and warpgroups, the consumers,
/// multiply what arrives. Transaction barriers pass each stage of shared memory between them.
namespace isorun::compiler::schedule {

/// The threads of a group with so many consumers, and the registers that each of a consumer's may use.
inline int specialized_threads(int consumers) { return (consumers + 1) * kWarpgroupThreads; }
inline int consumer_registers(int consumers) { return consumers <= 2 ? 232 : 160; }

/// The shared memory that is left for tiles beside the barriers.
inline int64_t tile_budget(const Target& target) { return target.shared_bytes - 1024; }

/// A row of transaction barriers. The first thread sets them up, and run_roles waits for that.
class PhaseBarriers {
 public:
  /// `writer` must outlive this.
  PhaseBarriers(Writer& writer, int count, int arrivals);

  int memory() const { return memory_; }
  void wait(const Expr& place, const Expr& phase) const;
  void arrive(const Expr& place, const kernel::Arrival& arrival) const;
  /// One arrival for each subgroup that gets here.
  void arrive_by_subgroup(const Expr& place, bool is_paired = false) const;

 private:
  Writer& writer_;
  int memory_;
};

/// Where a tensor copy says that it has arrived.
struct CopyBarrier {
  int memory = 0;
  Expr place;
};

/// Stages that are filled and read in turn. A position counts the fillings since the kernel began.
class StageRing {
 public:
  /// `readers` warpgroups read each filling, in both groups if those are paired.
  StageRing(Writer& writer, int stages, int readers);

  Expr stage(const Expr& position) const { return floor_mod(position, stages_); }
  /// The producer waits until the stage is free. It must then start copies of `bytes` in all.
  CopyBarrier claim(const Expr& position, int bytes) const;
  void wait(const Expr& position) const { full_.wait(stage(position), floor_div(position, stages_)); }
  void release(const Expr& position) const { empty_.arrive_by_subgroup(stage(position), is_paired_); }

 private:
  int stages_;
  bool is_paired_;
  PhaseBarriers full_;
  PhaseBarriers empty_;
};

/// Lets teams of consumers use the matrix unit one after another (ping-pong), so that the others' scalar work overlaps
/// it.
class Turns {
 public:
  Turns(Writer& writer, int teams, int team_warpgroups);

  /// `round` counts the turns that `team` has had.
  void take(const Expr& team, const Expr& round) const;
  void pass(const Expr& team) const;

 private:
  int teams_;
  PhaseBarriers barriers_;
};

/// Copies tiles of one operand, laid out for wgmma.
class TileCopier {
 public:
  struct Shape {
    int mn = 0;
    int k = 0;
    /// Above 2, lines are permuted so that each thread's accumulators lie in runs of so many columns.
    int run = 2;
    /// Whether both groups of a pair need the tile, and so fetch half each.
    bool is_multicast = false;
  };

  /// Whether lines can be permuted for `shape`.
  static bool can_permute(const TensorSource& source, const Shape& shape);

  /// `writer` must outlive this.
  TileCopier(Writer& writer, TensorSource source, const Shape& shape);

  const TileLayout& layout() const { return layout_; }
  int bytes() const { return layout_.elements() * byte_size(source_.type); }
  void start(const ExprMap& batch, const Expr& mn, const Expr& k, const SharedTile& tile,
             const CopyBarrier& barrier) const;

 private:
  Exprs coordinates(const ExprMap& batch, const Expr& line, const Expr& place) const;

  Writer& writer_;
  TensorSource source_;
  Shape shape_;
  TileLayout layout_;
  int box_lines_;
  int map_ = 0;
};

/// A consumer thread's place.
struct ConsumerPlace {
  Expr warpgroup;
  Expr subgroup;
  Expr lane;
};

/// Writes the whole of a kernel after its barriers are made. One subgroup runs `produce`, and is told which of its
/// threads is the producer.
void run_roles(Writer& writer, FunctionRef<void(const Expr&)> produce, FunctionRef<void(const ConsumerPlace&)> consume);

}  // namespace isorun::compiler::schedule
