#include "compiler/schedule/gpu/worker.h"

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {

Worker::Worker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling)
    : writer_(writer), ir_(writer.ir()), product_(product), tiling_(tiling) {
  const Exprs shape = {tiling.slices, tiling.workers[0], tiling.workers[1]};
  const Exprs place = writer.compute_position(floor_div(writer.thread_id(), tiling.worker_threads), shape);
  slice_ = place[0];
  place_ = {place[1], place[2]};
}

Exprs Worker::add_product(const std::array<SharedTile, 2>& operands, const Exprs& accumulators) {
  const int chunk = worker_k(product_);
  const int chunks = tiling_.k / (tiling_.slices * chunk);
  const int unrolled = std::min(chunks, most_unrolled());
  return writer_.fold(chunks / unrolled, accumulators, 1, [&](const Expr& round, const Exprs& carried) {
    kernel::Values values = writer_.values(carried);
    for (int i = 0; i < unrolled; ++i) {
      add_chunk(operands, ((round * unrolled + i) * tiling_.slices + slice_) * chunk, values);
    }
    return writer_.wrap(values);
  });
}

}  // namespace isorun::compiler::schedule
