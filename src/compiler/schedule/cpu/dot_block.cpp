#include "compiler/schedule/cpu/dot_block.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

Exprs dot_task_shape(const ContractAxes& axes, const DotBlocking& blocking) {
  const int64_t chunks = divide_up(estimate(product(extents_of(axes.columns))), blocking.chunk_columns);
  return joined(extents_of(axes.batch), {ceil_div(product(extents_of(axes.rows)), blocking.block_rows),
                                         ceil_div(Expr(chunks), blocking.chunks_per_task)});
}

}  // namespace

Expr DotBlock::task_count(const Contraction& group, const DotBlocking& blocking) {
  return product(dot_task_shape(classify_axes(group), blocking));
}

DotBlock::DotBlock(Writer& writer, const Contraction& group, const DotBlocking& blocking)
    : writer_(writer),
      group_(group),
      blocking_(blocking),
      axes_(classify_axes(group)),
      columns_(estimate(product(extents_of(axes_.columns)))) {
  const Exprs task = writer.compute_position(writer.group_id(), dot_task_shape(axes_, blocking));
  batch_ = with({}, axes_.batch, task);
  first_row_ = task.end()[-2] * blocking.block_rows;
  row_count_ = writer.compute_index(min(product(extents_of(axes_.rows)) - first_row_, blocking.block_rows),
                                    blocking.most_rows() + 1);
  first_chunk_ = task.back() * blocking.chunks_per_task;
}

void DotBlock::for_each_row(FunctionRef<void(const Expr&, const ExprMap&)> body) {
  writer_.loop(row_count_, [&](const Expr& row) {
    body(row, with(batch_, axes_.rows, writer_.compute_position(first_row_ + row, extents_of(axes_.rows))));
  });
}

void DotBlock::for_each_chunk(FunctionRef<void(const Expr&, int64_t)> body) {
  const int64_t width = blocking_.chunk_columns;
  const int64_t whole = columns_ / width;
  writer_.loop(min(whole - first_chunk_, blocking_.chunks_per_task),
               [&](const Expr& i) { body((first_chunk_ + i) * width, width); });
  if (columns_ % width != 0)
    writer_.when(gt(first_chunk_ + blocking_.chunks_per_task, whole), [&] { body(whole * width, columns_ % width); });
}

Expr DotBlock::panel_at(const Expr& column, int width) const {
  const Expr batch = substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch_);
  return batch * divide_up(columns_, width) + floor_div(column, width);
}

void DotBlock::finish_row(const ExprMap& at_row, const Expr& first_column, int64_t width,
                          FunctionRef<Expr(const Expr&)> sum_at) {
  vector_loop(writer_, width, choose_lanes(width, writer_.target(), 4), [&](const VectorTrip& trip) {
    ExprMap at = with_flat(at_row, axes_.columns, first_column + trip.position);
    const Expr sum = substitute(sum_at(trip.position), at);
    at[group_.accumulator] = sum;
    writer_.store(instantiate(group_.epilogue, at));
  });
}

}  // namespace isorun::compiler::schedule
