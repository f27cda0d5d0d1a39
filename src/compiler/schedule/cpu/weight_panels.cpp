#include "compiler/schedule/cpu/weight_panels.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {

Exprs RowBlocks::shape() const { return appended(extents_of(axes_.batch), ceil_div(rows(), height_)); }

RowBlocks::Block RowBlocks::find(Writer& writer, const Expr& number) const {
  const Exprs place = writer.compute_position(number, shape());
  const ExprMap batch = with({}, axes_.batch, place);
  const Expr start = place.back() * height_;
  return {substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch) * rows() + start,
          writer.compute_index(part_of(rows(), start, height_), height_ + 1), batch, start};
}

void RowBlocks::for_each_row(Writer& writer, const Block& block,
                             FunctionRef<void(const Expr&, const ExprMap&)> body) const {
  writer.loop(block.count, [&](const Expr& row) {
    body(row, with(block.batch, axes_.rows, writer.compute_position(block.start + row, extents_of(axes_.rows))));
  });
}

Expr PanelWork::column(int vector) const { return first_column + vector * lanes() + lane_axis(lanes()); }

Expr PanelWork::sum_address(const Expr& row, int vector) const {
  return (row * kPanelVectors + vector) * lanes() + lane_axis(lanes());
}

std::vector<Exprs> PanelWork::load_words(int vector, const Expr& run) const {
  constexpr int kLineWords = 16;
  constexpr int kWordsAhead = 1024;
  std::vector<Exprs> words;
  for (const PackedWeights::Plane& plane : weights.planes()) {
    Exprs loads;
    for (int word = 0; word < plane.words; ++word) {
      if ((word * kPanelVectors + vector) * lanes() % kLineWords == 0)
        writer.prefetch(plane.buffer,
                        weights.word_address(plane, first_column + vector * lanes(), run, word) + kWordsAhead);
      loads.push_back(writer.load(plane.buffer, weights.word_address(plane, column(vector), run, word)));
    }
    words.push_back(writer.compute(loads));
  }
  return words;
}

void multiply_panels(const Contraction& group, const PackedWeights& weights, const RowBlocks& blocks, std::string name,
                     const Target& target, Plan& plan, FunctionRef<void(const PanelWork&, const Expr& run)> add_run) {
  constexpr int64_t kTaskWeights = 1 << 15;
  const WeightMatrix& source = weights.source();
  const int width = weights.layout().panel;
  const int64_t panels = divide_up(source.columns(), width);
  const int64_t per_task = even_part(panels, divide_up(kTaskWeights, source.k() * width));
  const Exprs shape = {blocks.count(), divide_up(panels, per_task)};
  Writer writer(plan, target, std::move(name), product(shape));
  const int sums = writer.add_memory(kernel::Space::Shared, DType::F32, blocks.height() * width);
  const Exprs task = writer.compute_position(writer.group_id(), shape);
  const RowBlocks::Block rows = blocks.find(writer, task[0]);
  const Expr chosen = floor_div(substitute(weights.first_column(), rows.batch), width);
  const Expr matrix = writer.compute_index(chosen, chosen.interval().high + 1) * width;

  writer.loop(part_of(panels, task[1] * per_task, per_task), [&](const Expr& i) {
    const Expr first_column = (task[1] * per_task + i) * width;
    const PanelWork work{writer, weights, rows, matrix + first_column, sums};
    writer.loop(rows.count,
                [&](const Expr& row) { writer.store(sums, row * width + lane_axis(width), constant(DType::F32, 0)); });
    writer.loop(weights.runs(), [&](const Expr& run) { add_run(work, run); });
    blocks.for_each_row(writer, rows, [&](const Expr& row, const ExprMap& at_row) {
      vector_loop(writer, part_of(source.columns(), first_column, width), width, [&](const VectorTrip& trip) {
        ExprMap at = with_flat(at_row, source.axes.columns, first_column + trip.position);
        at[group.accumulator] = writer.load(sums, row * width + trip.position);
        writer.store(instantiate(group.epilogue, at, trip.valid));
      });
    });
  });
  writer.finish();
}

}  // namespace isorun::compiler::schedule
