#include "compiler/schedule/cpu/block.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Whether the matrices of a batch share cache lines, as the groups of a convolution do. Their tasks then take turns.
bool interleaves_batch(const Contraction& group, const ProductShape& shape) {
  const ContractAxes axes = classify_axes(group);
  const Expr& first = group.lhs;
  if (shape.packs_columns || axes.batch.empty() || axes.rows.empty() || first.kind() != ExprKind::Load) return false;
  const Expr& address = first.position()[0];
  return typical_stride(address, axes.batch.back()) < typical_stride(address, axes.rows.back());
}

}  // namespace

std::vector<ResultStream> find_result_streams(const Writer& writer, const Stores& epilogue, const ContractAxes& axes) {
  std::vector<ResultStream> streams;
  const auto add = [&](int buffer, const Expr& address, bool is_stored) {
    if (!axes.rows.empty() && depends_on(address, axes.rows.back()) && !address.contains(ExprKind::Load) &&
        !address.contains(ExprKind::Variable) && typical_stride(address, axes.columns.back()) == 1)
      streams.push_back({buffer, address, kLineBytes / byte_size(writer.describe(buffer).type), is_stored});
  };
  for (const Store& store : epilogue) {
    add(store.buffer, store.address, true);
    for (const Expr& load : collect(store.value, ExprKind::Load))
      add(static_cast<int>(load.id()), load.position()[0], false);
  }
  return streams;
}

Exprs CpuBlock::task_shape(const Contraction& group, const ProductShape& shape, const CpuTiling& tiling) {
  Exprs tasks = extents_of(classify_axes(group).batch);
  tasks.insert(interleaves_batch(group, shape) ? tasks.begin() : tasks.end(),
               ceil_div(shape.rows, tiling.block_rows()));
  tasks.push_back(ceil_div(shape.columns, tiling.block_columns()));
  return tasks;
}

CpuBlock::CpuBlock(Writer& writer, const Contraction& group, const ProductShape& shape, const CpuTiling& tiling)
    : writer_(writer),
      epilogue_(group.epilogue),
      sum_(group.accumulator),
      shape_(shape),
      tiling_(tiling),
      tile_(tiling.tile),
      axes_(classify_axes(group)) {
  Exprs task = writer.compute_position(writer.group_id(), task_shape(group, shape, tiling));
  if (interleaves_batch(group, shape)) std::rotate(task.begin(), task.begin() + 1, task.end() - 1);
  batch_ = with({}, axes_.batch, task);
  first_row_ = task.end()[-2] * tiling.block_rows();
  first_column_ = task.back() * tiling.block_columns();
  row_count_ = part_of(shape.rows, first_row_, tiling.block_rows());
  column_count_ = part_of(shape.columns, first_column_, tiling.block_columns());
}

ExprMap CpuBlock::at_row(const Expr& row) {
  return with(batch_, axes_.rows,
              writer_.compute_position(min(first_row_ + row, shape_.rows - 1), extents_of(axes_.rows)));
}

/// Dividing by an open size is slow, so only the first row does, and the others count on from it.
std::vector<ExprMap> CpuBlock::count_rows(const Expr& first) {
  const Exprs extents = extents_of(axes_.rows);
  Exprs position = writer_.compute_position(min(first_row_ + first, shape_.rows - 1), extents);
  std::vector<ExprMap> rows{with(batch_, axes_.rows, position)};
  for (int r = 1; r < tile_.rows; ++r) {
    Expr carries = lt(first_row_ + first + r, shape_.rows);
    for (size_t d = extents.size(); d-- > 0;) {
      const Expr next = position[d] + select(carries, 1, 0);
      carries = d > 0 ? writer_.compute({eq(next, extents[d])})[0] : boolean(false);
      position[d] = writer_.compute_index(select(carries, 0, next), extents[d]);
    }
    rows.push_back(with(batch_, axes_.rows, position));
  }
  return rows;
}

std::vector<ExprMap> CpuBlock::rows_of(const Expr& tile) {
  std::vector<ExprMap> rows;
  Exprs extents = extents_of(axes_.rows);
  if (extents.size() > 1 && !extents.back().is_constant() && known_divisor(extents.back()) % tile_.rows != 0)
    return count_rows(tile * tile_.rows);
  if (extents.empty() || known_divisor(extents.back()) % tile_.rows != 0) {
    for (int r = 0; r < tile_.rows; ++r) rows.push_back(at_row(tile * tile_.rows + r));
    return rows;
  }
  // Tiles fit the innermost row axis, so their rows' addresses differ by constants.
  extents.back() = floor_div(extents.back(), tile_.rows);
  const Exprs first = writer_.compute_position(floor_div(first_row_, tile_.rows) + tile, extents);
  for (int r = 0; r < tile_.rows; ++r) {
    Exprs position = first;
    position.back() = position.back() * tile_.rows + r;
    rows.push_back(with(batch_, axes_.rows, position));
  }
  return rows;
}

void CpuBlock::for_each_strip(FunctionRef<void(const Strip&)> body) {
  const int width = tile_.columns();
  const int64_t columns = shape_.columns.as_int().value_or(0);
  const int rest = static_cast<int>(columns % width);
  const Expr whole = rest == 0 ? ceil_div(column_count_, width) : floor_div(column_count_, width);
  writer_.loop(whole, [&](const Expr& i) { body({i * width, width}); });
  if (rest == 0) return;
  writer_.when(ge(first_column_ + tiling_.block_columns(), columns),
               [&] { body({(columns - rest) % tiling_.block_columns(), rest}); });
}

bool CpuBlock::keeps_together(int lanes) const {
  return axes_.columns.size() == 1 || known_divisor(axes_.columns.back().extent()) % lanes == 0;
}

int CpuBlock::phases() const {
  const Expr& address = epilogue_[0].address;
  const Expr& phase = axes_.columns.back();
  const Expr& along = axes_.rows.back();
  const int64_t count = phase.extent().as_int().value_or(tile_.lanes);
  const bool interleaves = axes_.columns.size() > 1 && count < tile_.lanes && tile_.lanes % count == 0 &&
                           substitute(address, {{along, 0}, {phase, along * count + phase}}) == address;
  return interleaves ? static_cast<int>(count) : 1;
}

bool CpuBlock::is_transposed() const {
  if (epilogue_.size() != 1 || axes_.rows.empty() || tile_.rows == 1) return false;
  const Store& store = epilogue_[0];
  return store.value.type() == shape_.type && store.condition.is_true() &&
         (phases() > 1 || typical_stride(store.address, axes_.columns.back()) > natural_lanes(writer_.target()));
}

bool CpuBlock::suits_tiles() const {
  return shape_.columns.is_constant() && keeps_together(tile_.lanes) && is_light(epilogue_) &&
         std::ranges::all_of(
             epilogue_, [&](const Store& store) { return typical_stride(store.address, axes_.columns.back()) == 1; });
}

void CpuBlock::prefetch_next_tile(const std::vector<ExprMap>& rows, const Strip& strip) {
  const int64_t size = byte_size(shape_.type);
  if (axes_.rows.empty() || estimate(shape_.rows * shape_.columns) * size <= writer_.target().l2_bytes) return;
  prefetch_results(rows, strip, tile_.rows);
}

void CpuBlock::prefetch_results(const std::vector<ExprMap>& rows, const Strip& strip, int64_t rows_ahead) {
  for (const ResultStream& stream : find_result_streams(writer_, epilogue_, axes_)) {
    const int64_t ahead = rows_ahead * typical_stride(stream.address, axes_.rows.back());
    for (const ExprMap& row : rows) {
      for (int64_t first = 0; first < strip.width; first += stream.line) {
        const ExprMap at = with_flat(row, axes_.columns, first_column_ + strip.start + first);
        writer_.prefetch(stream.buffer, substitute(stream.address, at) + ahead,
                         stream.is_stored && is_server(writer_.target()));
      }
    }
  }
}

Stores CpuBlock::stores_at(const ExprMap& row, const Expr& column, const Expr& sum, const Expr& valid) const {
  return instantiate(epilogue_, with(with_flat(row, axes_.columns, first_column_ + column), {sum_}, {sum}), valid);
}

void CpuBlock::finish_tile(const std::vector<ExprMap>& rows, const Strip& strip, const Exprs& accumulators) {
  // A row that is repeated must not read what it has just overwritten.
  const bool loads_first = !writer_.plan().overwrites.empty() && known_divisor(shape_.rows) % tile_.rows != 0;
  Stores waiting;
  auto sum = accumulators.begin();
  for (const ExprMap& row : rows) {
    for (int first = 0; first < strip.width; first += tile_.lanes) {
      const int lanes = std::min(tile_.lanes, strip.width - first);
      const Expr part = writer_.wrap(writer_.ir().extract(writer_.value(*sum++), 0, lanes));
      std::ranges::copy(stores_at(row, strip.start + first + lane_axis(lanes), part, boolean(true)),
                        std::back_inserter(waiting));
      if (!loads_first) writer_.store(std::exchange(waiting, {}));
    }
  }
  writer_.store(waiting);
}

Expr CpuBlock::sum_address(const Expr& row, const Expr& column) const {
  // Rows that are a large power of two apart would share a few cache sets.
  constexpr int64_t kAwkward = 128;
  const int64_t width = tiling_.block_columns();
  return row * (width % kAwkward == 0 ? width + tile_.columns() : width) + column;
}

void CpuBlock::finish_all(int accumulators) {
  int lanes = choose_lanes(column_count_, writer_.target(), 4);
  while (lanes > tile_.lanes && keeps_together(tile_.lanes) &&
         !(keeps_together(lanes) && (axes_.columns.size() == 1 || known_divisor(first_column_) % lanes == 0))) {
    lanes /= 2;
  }
  const bool transposes = is_transposed();
  writer_.loop(row_count_, [&](const Expr& row) {
    const ExprMap at = at_row(row);
    vector_loop(writer_, column_count_, lanes, [&](const VectorTrip& trip) {
      const Expr place = sum_address(row, trip.position);
      Stores stores = stores_at(at, trip.position, writer_.load(accumulators, place, trip.valid), trip.valid);
      if (transposes) stores[0] = {accumulators, place, stores[0].value, trip.valid};
      writer_.store(stores);
    });
  });
  if (transposes) store_by_columns(accumulators);
}

/// A line is a stretch of the innermost row axis, which each column stores in order.
void CpuBlock::store_by_columns(int values) {
  constexpr int kColumnsAhead = 8;
  const int together = phases();
  const int rows_at_once = has_shuffles(writer_.target()) ? tile_.lanes / together : 1;
  const Store& store = epilogue_[0];
  const Expr& along = axes_.rows.back();
  const Exprs outer(axes_.rows.begin(), axes_.rows.end() - 1);
  const Expr first_line = floor_div(first_row_, along.extent());
  writer_.loop(ceil_div(first_row_ + row_count_, along.extent()) - first_line, [&](const Expr& i) {
    const Expr line = writer_.compute_index(first_line + i, product(extents_of(outer)));
    const Expr origin = line * along.extent() - first_row_;
    const Expr start = writer_.compute_index(max(-origin, 0), along.extent());
    const Expr count = min(row_count_ - origin, along.extent()) - start;
    writer_.loop(floor_div(column_count_, together), [&](const Expr& number) {
      const Expr column = number * together;
      const auto address_at = [&](const Expr& row, const Expr& own) {
        const ExprMap at = with(with_flat(batch_, outer, line), {along}, {start + row});
        return substitute(store.address, with_flat(at, axes_.columns, first_column_ + own));
      };
      const auto copy = [&](const Expr& row, int rows) {
        const Expr lane = lane_axis(rows * together);
        const Expr address = together > 1 ? address_at(row, column) + lane : address_at(row + lane, column);
        writer_.store(store.buffer, address,
                      writer_.load(values, sum_address(origin + start + row + floor_div(lane, together),
                                                       column + floor_mod(lane, together))));
      };
      // There are too many columns for the processor to see the pattern.
      const int64_t per_line = kLineBytes / byte_size(shape_.type) / together;
      writer_.loop(floor_div(count, per_line) + 1, [&](const Expr& j) {
        writer_.prefetch(store.buffer, address_at(0, column + kColumnsAhead * together) + j * per_line * together);
      });
      const Expr whole = floor_div(count, rows_at_once);
      writer_.loop(whole, [&](const Expr& j) { copy(j * rows_at_once, rows_at_once); });
      writer_.loop(count - whole * rows_at_once, [&](const Expr& j) { copy(whole * rows_at_once + j, 1); });
    });
  });
}

}  // namespace isorun::compiler::schedule
