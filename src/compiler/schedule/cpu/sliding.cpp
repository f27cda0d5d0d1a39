// Direct depthwise convolution and pooling on CPUs, blocked in registers along the window.
//
// Lanes are channels. A run of neighbouring outputs is folded at once, a register each, so that an input or a weight is
// loaded once for all the outputs that use it.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int64_t kMostTaps = 32;

/// The load that slides: it moves with the channel, the output and the tap.
Expr find_input(const Rows& group) {
  if (group.stages.size() != 2) return {};
  const Stage& fold = group.stages.front();
  const bool has_form = group.axes.size() >= 2 && !fold.inner.empty() && fold.values.size() == 1 &&
                        fold.stores.empty() && group.stages.back().inner.empty();
  const int64_t taps = has_form ? fold.inner.back().extent().as_int().value_or(0) : 0;
  if (taps == 0 || taps > kMostTaps) return {};
  for (const Expr& load : collect(fold.values[0], ExprKind::Load)) {
    const auto stride = [&](const Expr& axis) {
      const auto affine = split_affine(load.position()[0], axis);
      return affine && affine->stride.is_host_value() ? estimate(affine->stride) : 0;
    };
    const Expr& channel = group.axes.back();
    if (stride(channel) == 1 && stride(group.axes.end()[-2]) > 1 && stride(fold.inner.back()) > 1 &&
        !depends_on(load.predicate(), channel) && !load.position()[0].contains(ExprKind::Load)) {
      return load;
    }
  }
  return {};
}

/// The length of a run that wastes least. Beside its outputs, registers hold an input, and a weight for each tap or
/// each output, whichever are fewer.
int choose_run(const Expr& width, int64_t taps, const Target& target) {
  const int64_t most =
      std::clamp<int64_t>(target.vector_registers - 3 - std::min<int64_t>(taps, target.vector_registers / 2 - 1), 4, 8);
  const auto cost = [&](int64_t run) {
    const int64_t unchecked = known_divisor(width) % run == 0 ? 0 : 1;
    return divide_up(typical_size(width), run) * (std::max<int64_t>(run, 5) + 2 + unchecked);
  };
  int64_t best = most;
  for (int64_t run = most; run > 0; --run) best = cost(run) < cost(best) || width.as_int() == run ? run : best;
  return static_cast<int>(best);
}

class SlidingWindowKernel {
 public:
  SlidingWindowKernel(const Rows& group, const Expr& input, const Target& target, Plan& plan)
      : fold_(group.stages.front()),
        epilogue_(group.stages.back().stores),
        input_(input),
        channel_(group.axes.back()),
        output_(group.axes.end()[-2]),
        tap_(fold_.inner.back()),
        outer_(group.axes.begin(), group.axes.end() - 2),
        is_large_(estimate(plan.buffers[input.id()].elements) * byte_size(input.type()) > target.l2_bytes),
        run_(choose_run(output_.extent(), *tap_.extent().as_int(), target)),
        piece_(choose_piece(target)),
        per_task_(units_per_task(typical_size(product(unit_shape())),
                                 run_ * piece_ * typical_size(product(extents_of(fold_.inner))), target)),
        writer_(plan, target, format("sliding_{}", run_), ceil_div(product(unit_shape()), per_task_)) {}

  void write() {
    const Expr first = writer_.group_id() * per_task_;
    writer_.loop(part_of(product(unit_shape()), first, per_task_), [&](const Expr& i) {
      const Exprs unit = writer_.compute_position(first + i, unit_shape());
      write_unit(with({}, outer_, Exprs(unit.begin() + 1, unit.end())), unit.back() * run_, unit.front() * piece_);
    });
    writer_.finish();
  }

 private:
  /// So many channels that the rows under a window stay in L1 for the next outputs, but at least a few cache lines.
  int64_t choose_piece(const Target& target) const {
    const int64_t unit = 4 * natural_lanes(target);
    const int64_t places = estimate(product(extents_of(fold_.inner)) * output_.extent()) / *tap_.extent().as_int();
    const int64_t fitting = target.l1_bytes / 2 / 4 / std::max<int64_t>(places, 1);
    const int64_t channels = typical_size(channel_.extent());
    const int64_t most = std::max<int64_t>(fitting, 160);
    return channels <= most && channel_.extent().is_constant()
               ? channels
               : even_part(divide_up(channels, unit), most / unit) * unit;
  }

  /// A unit is one run, for one piece of the channels.
  Exprs unit_shape() const {
    Exprs shape = appended(extents_of(outer_), ceil_div(output_.extent(), run_));
    shape.insert(shape.begin(), ceil_div(channel_.extent(), piece_));
    return shape;
  }

  void write_unit(const ExprMap& at, const Expr& first_output, const Expr& first_channel) {
    const Expr channels = part_of(channel_.extent(), first_channel, piece_);
    const auto finish = [&](const Expr& output, const VectorTrip& trip, const Expr& result, const Expr& valid) {
      const Exprs place = {first_output + output, first_channel + trip.position, result};
      writer_.store(instantiate(epilogue_, with(at, {output_, channel_, fold_.results[0]}, place), valid));
    };
    const int results =
        is_light(epilogue_) ? -1 : writer_.add_memory(kernel::Space::Shared, fold_.results[0].type(), run_ * piece_);
    vector_loop(writer_, channels, natural_lanes(writer_.target()), [&](const VectorTrip& trip) {
      const ExprMap at_channel = with(at, {channel_}, {first_channel + trip.position});
      prefetch_next_run(with(at_channel, {output_}, {first_output + run_}), trip.lanes);
      const Exprs folded = fold_run(at_channel, first_output, trip);
      for (int i = 0; i < run_; ++i) {
        if (results >= 0) {
          writer_.store(results, i * piece_ + trip.position, folded[i], trip.valid);
        } else {
          writer_.when(exists(first_output + i), [&] { finish(i, trip, folded[i], trip.valid); });
        }
      }
    });
    if (results < 0) return;
    writer_.loop(part_of(output_.extent(), first_output, run_), [&](const Expr& i) {
      vector_loop(writer_, channels, choose_lanes(channels, writer_.target(), 4), [&](const VectorTrip& trip) {
        finish(i, trip, writer_.load(results, i * piece_ + trip.position, trip.valid), trip.valid);
      });
    });
  }

  /// The window's last row is the one that no earlier output has read. Each trip asks for a share of its lines.
  void prefetch_next_run(ExprMap at, int lanes) {
    // Each is an instruction. Windows that would need more lie far apart, and nothing between them is read.
    constexpr int64_t kMostPrefetches = 128;
    const Expr& address = input_.position()[0];
    const int64_t step = typical_stride(address, tap_);
    const int64_t span = run_ * typical_stride(address, output_);
    if (!is_large_ || span / step > kMostPrefetches) return;
    for (const Expr& axis : fold_.inner) at[axis] = axis.extent() - 1;
    const Expr start = substitute(substitute(address, at), {{lane_axis(lanes), 0}});
    for (int64_t place = 0; place < span; place += step) {
      writer_.prefetch(static_cast<int>(input_.id()), start + place);
    }
  }

  Expr exists(const Expr& output) const { return lt(output, output_.extent()); }

  /// The tests of position that hold for a whole row of taps or fail for it, if failing leaves nothing to fold.
  Exprs row_tests() const {
    Exprs tests;
    visit(input_.predicate(), [&](const Expr& e) {
      if (e.is(ScalarOp::Le) && !depends_on(e, output_) && !depends_on(e, tap_)) tests.push_back(e);
      return e.is(ScalarOp::And);
    });
    std::erase_if(tests, [&](const Expr& test) {
      const Expr value = substitute(fold_.values[0], {{test, boolean(false)}});
      // Zero times an infinite weight is NaN, which reproducible code must not lose.
      const bool adds_zero = !is_reproducible(writer_.target()) && fold_.combine[0].is(ScalarOp::Add) &&
                             value.is(ScalarOp::Mul) &&
                             std::ranges::count(value.operands(), constant(value.type(), 0)) > 0;
      return !adds_zero && value != fold_.init[0];
    });
    return tests;
  }

  Exprs fold_run(const ExprMap& at, const Expr& first_output, const VectorTrip& trip) {
    Expr value = fold_.values[0];
    Expr row_counts = boolean(true);
    for (const Expr& test : row_tests()) {
      value = substitute(value, {{test, boolean(true)}});
      row_counts = row_counts & test;
    }
    const Exprs rows(fold_.inner.begin(), fold_.inner.end() - 1);
    const Exprs shape = extents_of(rows);
    const Exprs start(run_, substitute(fold_.init[0], at));
    return writer_.fold(product(shape), start, trip.lanes, [&](const Expr& row, const Exprs& folded) {
      const ExprMap at_row = with(at, rows, writer_.compute_position(row, shape));
      return writer_.fold(select(substitute(row_counts, at_row), 1, 0), folded, trip.lanes,
                          [&](const Expr&, const Exprs& carried) {
                            return fold_row(substitute(value, at_row), first_output, trip.valid, carried);
                          });
    });
  }

  /// Goes through the inputs in order, so that each is dead before the next is loaded.
  Exprs fold_row(const Expr& value, const Expr& first_output, const Expr& valid, Exprs folded) {
    const int64_t stride = typical_stride(input_.position()[0], output_);
    const int64_t dilation = typical_stride(input_.position()[0], tap_);
    std::vector<std::tuple<int64_t, int, int>> steps;
    for (int output = 0; output < run_; ++output) {
      for (int tap = 0; tap < *tap_.extent().as_int(); ++tap)
        steps.emplace_back(output * stride + tap * dilation, output, tap);
    }
    std::ranges::sort(steps);
    ExprMap loaded;
    for (const auto& [place, output, tap] : steps) {
      const Expr placed = substitute(value, {{output_, first_output + output}, {tap_, tap}});
      const Expr step = transform(placed, ExprKind::Load, [&, output = output](const Expr& load) {
        return load_once(load, valid & exists(first_output + output), loaded);
      });
      folded[output] = writer_.compute(combine_tuples(fold_.combine, {folded[output]}, {step}))[0];
    }
    return folded;
  }

  /// The first output to want an element is the lowest, so if that one does not exist no other does.
  Expr load_once(const Expr& load, const Expr& wanted, ExprMap& loaded) {
    const auto [place, is_new] = loaded.try_emplace(load);
    if (is_new) place->second = writer_.compute({predicated(load, wanted)})[0];
    return place->second;
  }

  const Stage& fold_;
  const Stores& epilogue_;
  Expr input_;
  Expr channel_;
  Expr output_;
  Expr tap_;
  Exprs outer_;
  bool is_large_;
  int run_;
  int64_t piece_;
  int64_t per_task_;
  Writer writer_;
};

}  // namespace

bool sliding_cpu(Rows& group, const Target& target, Plan& plan) {
  const Expr input = find_input(group);
  if (!input.defined() || depends_on(group.stages.front().init.front(), group.axes.end()[-2])) return false;
  // Lines that share no input gain little, and a few of them in runs would leave a server's threads idle.
  const Expr& address = input.position()[0];
  const Expr& tap = group.stages.front().inner.back();
  if (is_server(target) && group.axes.size() == 2 &&
      typical_stride(address, group.axes[0]) >= typical_stride(address, tap) * estimate(tap.extent()))
    return false;
  // Other loads must be the same for every output, as weights are.
  for (const Expr& load : collect(group.stages.front().values, ExprKind::Load)) {
    if (load != input && depends_on(load, group.axes.end()[-2])) return false;
  }
  pack_constants_along(group, group.axes.back(), plan);
  SlidingWindowKernel(group, find_input(group), target, plan).write();
  return true;
}

}  // namespace isorun::compiler::schedule
