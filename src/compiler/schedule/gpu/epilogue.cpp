#include "compiler/schedule/gpu/epilogue.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::schedule {

bool ResultTile::is_dense(const Stores& epilogue, int which) const {
  return !axes[which].empty() && typical_stride(epilogue.at(0).address, axes[which].back()) == 1;
}

Stores ResultTile::place(const Stores& epilogue, const ExprMap& sum, const std::array<Expr, 2>& local, int inner,
                         int lanes, Expr valid) const {
  // Places past the edge read the last one, so that no load needs a predicate and equal loads merge.
  ExprMap at = batch;
  at.insert(sum.begin(), sum.end());
  for (const int which : {0, 1}) {
    const Exprs extents = extents_of(axes[which]);
    const int width = which == inner ? lanes : 1;
    const Expr count = floor_div(product(extents), width);
    const Expr vector = floor_div(corner[which] + local[which], width);
    const bool is_whole = known_divisor(product(extents)) % size[which] == 0;
    if (!is_whole) valid = valid & lt(vector, count);
    const Expr index = (is_whole ? vector : min(vector, count - 1)) * width + lane_axis(width);
    at = with(std::move(at), axes[which], delinearize(index, extents));
  }
  Stores stores = instantiate(epilogue, at);
  for (Store& store : stores) store.condition = store.condition & valid;
  return stores;
}

TileEpilogue::TileEpilogue(Writer& writer, const Stores& epilogue, const Expr& sum, ResultTile tile)
    : writer_(writer), epilogue_(epilogue), sum_(sum), tile_(std::move(tile)) {
  // The first store chooses the direction and the width of the vectors.
  const Store& store = epilogue.at(0);
  inner_ = tile_.is_dense(epilogue, 0) && !tile_.is_dense(epilogue, 1) ? 0 : 1;
  width_ = inner_ == 0 ? 1 : std::clamp(16 / byte_size(store.value.type()), 1, 8);
  const int64_t divisor = known_divisor(tile_.axes[1].back().extent());
  const int elements = tile_.size[0] * tile_.size[1];
  while (width_ > 1 && (divisor % width_ != 0 || elements / width_ < writer.ir().kernel().threads)) width_ /= 2;
  trips_ = trips_over(writer, tile_.size[0], tile_.size[1], width_);

  // Code that runs once is slow to fetch, so a long epilogue is a loop.
  constexpr int kMostOperations = 700;
  const int weight = 1 + operation_count(Exprs{math::expand_math(store.value)});
  trips_at_once_ = std::clamp(kMostOperations / (weight * width_), 1, 6);
  trips_at_once_ = static_cast<int>(divide_up(trips_, divide_up(trips_, trips_at_once_)));
}

void TileEpilogue::read_inputs() {
  if (trips_ > trips_at_once_) return;
  constexpr size_t kMostLanes = 48;
  ready_ = stores(0, trips_);
  Exprs values;
  for (const Store& store : ready_) values.push_back(store.value);
  const ExprMap loaded = load_early(writer_, values, kMostLanes / width_, tile_.accumulators.buffer);
  for (Store& store : ready_) store.value = substitute(store.value, loaded);
}

void TileEpilogue::write() {
  if (trips_ <= trips_at_once_) return writer_.store(ready_);
  writer_.loop(divide_up(trips_, trips_at_once_),
               [&](const Expr& round) { writer_.store(stores(round * trips_at_once_, trips_at_once_)); });
}

Stores TileEpilogue::stores(const Expr& first_trip, int trips) const {
  Stores all;
  for (int trip = 0; trip < trips; ++trip) {
    const Share share = share_of(writer_, tile_.size[1 - inner_], tile_.size[inner_], width_, first_trip + trip);
    std::array<Expr, 2> local;
    local[inner_] = share.place;
    local[1 - inner_] = min(share.line, tile_.size[1 - inner_] - 1);

    const ExprMap sum = {{sum_, total_at(local[0], local[1] + lane_axis(width_))}};
    std::ranges::move(tile_.place(epilogue_, sum, local, inner_, width_, share.valid), std::back_inserter(all));
  }
  return all;
}

Expr TileEpilogue::total_at(const Expr& row, const Expr& column) const {
  Expr total = writer_.load(tile_.accumulators.buffer, tile_.accumulators.address(row, column));
  for (int slice = 1; slice < tile_.slices; ++slice) {
    total = total +
            writer_.load(tile_.accumulators.buffer, tile_.accumulators.address(row + slice * tile_.size[0], column));
  }
  return total;
}

ExprMap load_early(Writer& writer, const Exprs& values, size_t most, int excluded) {
  Exprs loads = collect(values, ExprKind::Load);
  std::erase_if(loads, [&](const Expr& load) {
    return load.id() == excluded || load.position()[0].contains(ExprKind::Load) ||
           load.predicate().contains(ExprKind::Load);
  });
  loads.resize(std::min(loads.size(), most));
  return make_substitution(loads, writer.compute(loads));
}

}  // namespace isorun::compiler::schedule
