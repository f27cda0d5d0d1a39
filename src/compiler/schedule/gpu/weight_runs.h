#pragma once

#include <memory>

#include "compiler/schedule/gpu/stream_epilogue.h"
#include "compiler/schedule/gpu/stream_prologue.h"
#include "compiler/schedule/packed_weights.h"

namespace isorun::compiler::schedule {

/// How GPUs have their blocked weights. Each subgroup's load is then contiguous, in the order of MatrixMultiply's
/// lanes.
inline constexpr PackedWeights::Layout kGpuWeightLayout{.panel = 16, .parts = 2, .runs_together = 4};

/// A worker is 32 threads, and takes 16 columns in the order of MatrixMultiply's first operand: a thread has two
/// columns, and one of four runs along K, which make a chunk. The order of a sum's terms is free, so a run needs no
/// rearranging.
inline constexpr int kWorkerThreads = 32;
inline constexpr int kWorkerColumns = kGpuWeightLayout.panel;
inline constexpr int kChunkRuns = kGpuWeightLayout.runs_together;

/// The weights of a matrix-vector product, of which a thread takes a run of neighbours along K at a time.
class WeightRuns {
 public:
  using Scaled = PackedWeights::Scaled;

  /// A run that is in registers: `held` gives what each of its `loads` has read.
  struct Run {
    Expr column;
    Expr number;
    ExprMap held;
  };

  virtual ~WeightRuns() = default;

  virtual int length() const = 0;
  /// Both count the padding, which may be read.
  virtual int64_t runs() const = 0;
  virtual Expr columns() const = 0;
  /// What is added to each column. It may depend on the contraction's batch axes, and load its inputs.
  virtual Expr first_column() const { return 0; }

  /// All that a run needs from memory. The first are its weights or codes.
  virtual Exprs loads(const Expr& column, const Expr& run) const = 0;
  /// As F32.
  virtual std::vector<Scaled> as_floats(Writer& writer, const Run& run) const = 0;
  /// Vectors of two lanes of a 16-bit `type`.
  virtual kernel::Values as_pairs(Writer& writer, const Run& run, DType type) const = 0;
};

/// `operand` must be a Load of aligned lines along K.
std::unique_ptr<WeightRuns> dense_runs(const MatrixOperand& operand);
/// `weights` must outlive the result.
std::unique_ptr<WeightRuns> packed_runs(const PackedWeights& weights);

/// Adds the products of a thread's two runs to two F32 fragments of MatrixMultiply. `inputs` gives eight of them from a
/// place of the run on. With `has_two_blocks` of eight rows each fragment is a block's. Otherwise the result is their
/// sum, and the two hide each other's latency.
Exprs multiply_runs(Writer& writer, const WeightRuns& weights, const std::array<WeightRuns::Run, 2>& runs, DType type,
                    bool has_two_blocks, const Exprs& sums, FunctionRef<kernel::Value(int block, int place)> inputs);

/// From one run of inputs to the next in shared memory. The padding spreads those of a chunk over the banks.
inline int staged_run_pitch(int run, DType type) {
  return run * byte_size(type) % 32 == 0 ? run + 16 / byte_size(type) : run;
}

/// The loads of `stages` that need no other first, but for those of `later`.
Exprs first_loads(const std::vector<Stage>& stages, int later);

/// Finishes a matrix-vector kernel that runs where `applies` holds, and notes which neighbours it has taken on.
void finish_stream(Writer& writer, const StreamPrologue& prologue, const StreamEpilogue& epilogue, const Expr& applies);

}  // namespace isorun::compiler::schedule
