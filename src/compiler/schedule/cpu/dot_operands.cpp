#include "compiler/schedule/cpu/dot_operands.h"

#include <bit>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {

int pack_panels(const Expr& element, const ContractAxes& roles, const Exprs& summed, const DotScheme& scheme,
                const Target& target, Plan& plan, size_t taps) {
  // Keeping apart the axes that no instruction straddles saves dividing to find each weight.
  const int steps = scheme.steps();
  const bool divides = !summed.empty() && known_divisor(summed.back().extent()) % scheme.unit.shape.k == 0;
  const auto first_joined = divides ? summed.end() - 1 : summed.begin() + static_cast<ptrdiff_t>(taps);
  const Exprs joined(first_joined, summed.end());
  const int64_t k = summed.empty() ? steps : estimate(product(extents_of(joined)));
  const Expr columns = product(extents_of(roles.columns));
  const Exprs own =
      plan.names.axes(Exprs{ceil_div(columns, scheme.panel_columns()), scheme.dots(k), scheme.panel_columns(), steps});
  const Expr column = own[0] * scheme.panel_columns() + own[2];
  const auto at_step = [&](const Expr& within) {
    const Expr step = own[1] * steps + within;
    const ExprMap at = with_flat(with_flat({}, roles.columns, column), joined, step);
    return predicated(substitute(element, at), lt(column, columns) & lt(step, k));
  };

  Exprs axes = appended(roles.batch, own[0]);
  axes.insert(axes.end(), summed.begin(), first_joined);
  axes.insert(axes.end(), own.begin() + 1, own.end());
  if (is_packable(plan.buffers, element)) return plan.add_packing(axes, at_step(own[3]));
  // Whole words can be copied in vectors.
  const auto half = [&](int within) { return cast(DType::U32, bitcast(DType::U16, at_step(within))) << 16 * within; };
  axes.pop_back();
  return copy_at_run_time(axes, half(0) | half(1), target, plan);
}

int pack_second(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan, size_t taps) {
  const int packed = pack_panels(scheme.weights.stored, classify_axes(group), group.inner, scheme, target, plan, taps);
  if (taps > 0 || scheme.weights.stored != group.rhs || !plan.buffers[packed].constant) return packed;
  plan.packings.back().rearrangement = rearrange_table(group, plan, [&](const Expr& column, const Expr& step) {
    const int64_t dots = scheme.dots(estimate(product(extents_of(group.inner))));
    const Expr line = floor_div(column, scheme.panel_columns()) * dots + floor_div(step, scheme.steps());
    return (line * scheme.panel_columns() + floor_mod(column, scheme.panel_columns())) * scheme.steps() +
           floor_mod(step, scheme.steps());
  });
  return packed;
}

void fill_line(Writer& writer, int buffer, const Expr& first, int64_t count, int value) {
  const DType type = writer.describe(buffer).type;
  vector_loop(writer, count, writer.target().vector_bytes / byte_size(type),
              [&](const VectorTrip& trip) { writer.store(buffer, first + trip.position, constant(type, value)); });
}

void copy_line(Writer& writer, const Expr& row, Exprs summed, const ExprMap& at, int buffer, const Expr& first,
               int64_t length) {
  const Expr element = join_run(row, summed);
  const int64_t k = estimate(product(extents_of(summed)));
  const Expr run = summed.back();
  const Expr step = linearize(summed, extents_of(summed));
  const int lanes = choose_lanes(run.extent(), writer.target(), 4);
  summed.pop_back();
  // Whole vectors of zeros go first, and the elements then cover some of them.
  const int64_t vector = writer.target().vector_bytes / byte_size(row.type());
  const int64_t zeros = std::min(length, divide_up(length - k, vector) * vector);
  fill_line(writer, buffer, first + length - zeros, zeros, 0);
  // With masks in registers, a short run is one load and one store, whose extra zeros the next run covers.
  const int64_t length_of_run = estimate(run.extent());
  const bool is_short = length_of_run < vector && writer.target().vector_bytes == 64;
  const auto wide =
      static_cast<int>(std::max<int64_t>(std::bit_ceil(static_cast<uint64_t>(length_of_run)), vector / 4));
  run_in_order(
      writer, summed, at, {}, 1,
      [&](const ExprMap& at_run, const Exprs&) {
        const auto copy = [&](const Expr& position, const Expr& valid) {
          const ExprMap at_step = with(at_run, {run}, {position});
          writer.store(buffer, first + substitute(step, at_step), predicated(substitute(element, at_step), valid));
        };
        if (is_short) {
          copy(lane_axis(wide), lt(lane_axis(wide), length_of_run));
        } else {
          vector_loop(writer, run.extent(), lanes, [&](const VectorTrip& trip) { copy(trip.position, trip.valid); });
        }
        return Exprs{};
      },
      is_short ? 3 * kMostUnrolled : 1);
}

}  // namespace isorun::compiler::schedule
