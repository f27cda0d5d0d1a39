#include "compiler/schedule/gpu/fragment_epilogue.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"

namespace isorun::compiler::schedule {
namespace {

/// The threads that share a row.
constexpr int kQuad = 4;
/// Shorter runs of a quad would fill a part of a sector of memory.
constexpr int kLeastRunBytes = 8;

}  // namespace

int FragmentEpilogue::operations(const Stores& epilogue) {
  int count = 0;
  for (const Store& store : epilogue) count += 1 + operation_count(Exprs{math::expand_math(store.value)});
  return count;
}

int FragmentEpilogue::longest_run(const Stores& epilogue, const ResultTile& tile, int columns, int bytes) {
  if (!tile.is_dense(epilogue, 1)) return 1;
  const int64_t divisor = known_divisor(tile.axes[1].back().extent());
  int run = std::max(bytes / byte_size(epilogue[0].value.type()), 2);
  while (divisor % run != 0 || columns % (kQuad * run) != 0) run /= 2;
  return run;
}

FragmentEpilogue::FragmentEpilogue(Writer& writer, const Stores& epilogue, const Expr& sum, const ResultTile& tile,
                                   Layout layout)
    : writer_(writer),
      layout_(std::move(layout)),
      run_(layout_.run > 2 ? layout_.run : longest_run(epilogue, tile, layout_.columns, kLeastRunBytes)) {
  for (int number = 0; number < layout_.columns / (kQuad * run_); ++number) {
    Step& step = steps_.emplace_back();
    step.registers = 2 * run_ * static_cast<int>(layout_.first_rows.size());
    for (const Expr& first_row : layout_.first_rows) {
      for (const int half : {0, 1}) {
        const ExprMap named = {{sum, step.sums.emplace_back(writer.plan().names.variable(sum.type()))}};
        const Expr row = first_row + floor_div(layout_.lane, kQuad) + 8 * half;
        std::ranges::move(tile.place(epilogue, named, {row, first_column(number)}, 1, run_, boolean(true)),
                          std::back_inserter(step.stores));
      }
    }
  }
}

Expr FragmentEpilogue::first_column(int step) const {
  const Expr sharer = floor_mod(layout_.lane, kQuad);
  if (run_ == 1) return step / 2 * 8 + sharer * 2 + step % 2;
  const bool is_half_turned = run_ == 4 && layout_.run == 2;
  return (step * kQuad + (is_half_turned ? floor_mod(sharer, 2) * 2 + floor_div(sharer, 2) : sharer)) * run_;
}

void FragmentEpilogue::read_inputs(int registers) {
  spare_registers_ += registers;
  for (; steps_read_ < steps_.size(); ++steps_read_) {
    Step& step = steps_[steps_read_];
    Exprs values;
    for (const Store& store : step.stores) values.push_back(store.value);
    Exprs loads = collect(values, ExprKind::Load);
    std::erase_if(loads, [&](const Expr& load) {
      const auto is_data = [](const Expr& e) { return e.contains(ExprKind::Load) || e.contains(ExprKind::Variable); };
      return writer_.describe(static_cast<int>(load.id())).constant || std::ranges::any_of(load.operands(), is_data);
    });
    int needed = 0;
    for (const Expr& load : loads)
      needed += static_cast<int>(divide_up(int64_t{lanes_of(load)} * byte_size(load.type()), 4));
    if (needed > spare_registers_) return;
    spare_registers_ -= needed;
    step.registers += needed;
    const ExprMap loaded = make_substitution(loads, writer_.compute(loads));
    for (Store& store : step.stores) store.value = substitute(store.value, loaded);
  }
}

/// Each doubling of a run is one round of a transposition within the quad.
Expr FragmentEpilogue::gather_run(kernel::Value accumulators, int half, int first_pair, int pairs) {
  kernel::Builder& ir = writer_.ir();
  if (pairs == 1) return writer_.wrap(ir.extract(accumulators, 4 * first_pair + 2 * half, 2));
  const int distance = pairs / 2;
  Exprs parts = {gather_run(accumulators, half, first_pair, distance),
                 gather_run(accumulators, half, first_pair + distance, distance)};
  if (layout_.run == 2) {
    const Expr is_upper = eq(floor_mod(floor_div(layout_.lane, distance), 2), 1);
    const Expr taken = shuffle_xor(writer_, {select(is_upper, parts[0], parts[1])}, distance)[0];
    parts = {select(is_upper, taken, parts[0]), select(is_upper, parts[1], taken)};
  }
  return writer_.wrap(ir.build(writer_.values(parts)));
}

void FragmentEpilogue::write(const kernel::Values& accumulators) {
  for (int number = 0; number < std::ssize(steps_); ++number) {
    Exprs sums;
    for (const kernel::Value block : accumulators) {
      for (const int half : {0, 1}) {
        sums.push_back(run_ == 1 ? writer_.wrap(writer_.ir().extract(block, number / 2 * 4 + 2 * half + number % 2))
                                 : gather_run(block, half, number * run_ / 2, run_ / 2));
      }
    }
    writer_.store(instantiate(steps_[number].stores, make_substitution(steps_[number].sums, sums)));
    steps_read_ = std::max<size_t>(steps_read_, number + 1);
    read_inputs(steps_[number].registers);
  }
}

}  // namespace isorun::compiler::schedule
