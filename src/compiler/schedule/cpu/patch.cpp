#include "compiler/schedule/cpu/patch.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

/// The address of the one load in `operand`, and the margins of its tests. Nothing if anything else moves with `axes`.
Exprs coordinates_of(const Expr& operand, const Exprs& axes) {
  const Exprs loads = collect(operand, ExprKind::Load);
  if (loads.size() != 1 || depends_on_any(substitute(operand, {{loads[0], constant(loads[0].type(), 0)}}), axes))
    return {};
  Exprs coordinates{loads[0].position()[0]};
  for (const Expr& test : conjuncts_of(loads[0].predicate())) {
    if (!depends_on_any(test, axes)) continue;
    if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index) return {};
    coordinates.push_back(test.operand(1) - test.operand(0));
  }
  return coordinates;
}

std::optional<Patch::Tap> match_tap(const Expr& operand, const Expr& axis, const Exprs& rows, size_t row) {
  const Exprs coordinates = coordinates_of(operand, {axis, rows[row]});
  const auto is_fixed = [](const Expr& inner) { return inner.extent().is_constant(); };
  if (coordinates.empty() || !std::ranges::all_of(std::span(rows).subspan(row + 1), is_fixed)) return std::nullopt;
  const int64_t by_row = typical_stride(coordinates[0], rows[row]);
  const int64_t by_tap = typical_stride(coordinates[0], axis);
  if (by_row <= 0 || by_tap <= 0) return std::nullopt;
  const Patch::Tap tap{axis, row, by_row / std::gcd(by_row, by_tap), by_tap / std::gcd(by_row, by_tap)};
  if (tap.reach() == 0 || tap.reach() >= typical_size(rows[row].extent())) return std::nullopt;
  for (const Expr& coordinate : coordinates) {
    const auto with_row = split_affine(coordinate, rows[row]);
    const auto with_tap = split_affine(coordinate, axis);
    if (!with_row || !with_tap || !with_row->stride.is_host_value() ||
        with_row->stride * tap.dilation != with_tap->stride * tap.stride)
      return std::nullopt;
  }
  return tap;
}

}  // namespace

std::vector<Patch> Patch::list(const Expr& operand, const Exprs& rows, const Exprs& summed) {
  constexpr size_t kMostTaps = 3;
  std::vector<Tap> taps;
  for (size_t row = 0; row < rows.size() && taps.size() < kMostTaps; ++row) {
    std::optional<Tap> nearest;
    for (const Expr& axis : summed) {
      const auto tap =
          std::ranges::count(taps, axis, &Tap::axis) == 0 ? match_tap(operand, axis, rows, row) : std::nullopt;
      if (tap && (!nearest || tap->stride * tap->dilation < nearest->stride * nearest->dilation)) nearest = tap;
    }
    if (nearest) taps.push_back(*nearest);
  }
  std::vector<Patch> patches;
  for (unsigned subset = 0; subset < 1U << taps.size(); ++subset) {
    std::vector<Tap> chosen;
    for (size_t i = 0; i < taps.size(); ++i) {
      if ((subset >> i & 1) != 0) chosen.push_back(taps[i]);
    }
    if (chosen.size() < summed.size()) patches.push_back({rows, summed, std::move(chosen)});
  }
  return patches;
}

Patch::Patch(Exprs rows, const Exprs& summed, std::vector<Tap> taps)
    : rows_(std::move(rows)), taps_(std::move(taps)), line_axes_(summed), grid_(extents_of(rows_)) {
  for (const Tap& tap : taps_) {
    std::erase(line_axes_, tap.axis);
    grid_[tap.row] = grid_[tap.row] + tap.reach();
  }
}

Exprs Patch::tap_axes() const {
  Exprs axes;
  for (const Tap& tap : taps_) axes.push_back(tap.axis);
  return axes;
}

int64_t Patch::pitch_of(const Tap& tap) const { return *product(std::span(grid_).subspan(tap.row + 1)).as_int(); }

Exprs Patch::phase_shape() const {
  Exprs shape;
  for (const Tap& tap : taps_) shape.emplace_back(tap.phases());
  return shape;
}

int64_t Patch::reach() const {
  int64_t all = 0;
  for (const Tap& tap : taps_) all += tap.reach() * pitch_of(tap);
  return all;
}

Expr Patch::places() const { return taps_.empty() ? product(grid_) : max(product(grid_) - reach(), 0); }

int64_t Patch::planes() const { return *product(phase_shape()).as_int(); }

Patch::Shift Patch::shift_of(Writer& writer, const Expr& tap) const {
  const Exprs position = writer.compute_position(tap, extents_of(tap_axes()));
  Exprs phases;
  Expr places = 0;
  for (size_t i = 0; i < taps_.size(); ++i) {
    phases.push_back(floor_mod(position[i], taps_[i].stride));
    places = places + floor_div(position[i], taps_[i].stride) * taps_[i].dilation * pitch_of(taps_[i]);
  }
  return {linearize(phases, phase_shape()), places};
}

Patch::Row Patch::row_at(Writer& writer, const Expr& place) const {
  // Left as quotients and remainders, the coordinates of a dense tensor cancel.
  const Exprs position = taps_.empty() ? delinearize(place, grid_) : writer.compute_position(place, grid_);
  Expr exists = boolean(true);
  for (const Tap& tap : taps_) {
    if (tap.row > 0) exists = exists & lt(position[tap.row], rows_[tap.row].extent());
  }
  return {with({}, rows_, position), exists};
}

Expr Patch::line_at(Writer& writer, const Expr& operand, const Expr& plane, const Expr& place) const {
  const Exprs position = writer.compute_position(place, grid_);
  const Exprs phases = writer.compute_position(plane, phase_shape());
  Expr is_read = boolean(true);
  for (size_t i = 0; i < taps_.size(); ++i) {
    const Tap& tap = taps_[i];
    is_read = is_read & le(position[tap.row] * tap.stride + phases[i] * tap.dilation,
                           (rows_[tap.row].extent() - 1) * tap.stride + (tap.size() - 1) * tap.dilation);
  }
  return transform(substitute(operand, with(with({}, rows_, position), tap_axes(), phases)), ExprKind::Load,
                   [&](const Expr& load) { return predicated(load, is_read); });
}

}  // namespace isorun::compiler::schedule
