#include "compiler/schedule/gpu/stream_epilogue.h"

#include <algorithm>

#include "base/overloaded.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/weight_runs.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kHalf = kWorkerColumns / 2;

/// Points that read a run of `count` columns from `first` on, in every row, and each once.
struct ColumnRun {
  Exprs rows;
  Exprs columns;
  int64_t first = 0;
  int64_t count = 0;
};

std::optional<ColumnRun> as_column_run(const Expr& address, Exprs axes, const Expr& rows, int64_t columns) {
  sort_by_stride(axes, address);
  ColumnRun run;
  for (const Expr& axis : axes) (typical_stride(address, axis) >= columns ? run.rows : run.columns).push_back(axis);
  const Exprs shape = extents_of(run.columns);
  const Expr first = address - linearize(run.rows, extents_of(run.rows)) * columns - linearize(run.columns, shape);
  if (!first.is_constant() || !product(shape).is_constant() || product(extents_of(run.rows)) != rows)
    return std::nullopt;
  run.first = *first.as_int();
  run.count = *product(shape).as_int();
  return run.first >= 0 && run.first + run.count <= columns ? std::optional(run) : std::nullopt;
}

Stores stores_of(const Chain::Reader& reader) {
  return std::visit(Overloaded{[](const Rows& map) { return map.stages.at(0).stores; },
                               [](const Serial& serial) { return serial.stores; }},
                    reader);
}

}  // namespace

StreamEpilogue::StreamEpilogue(const Contraction& group, const ContractAxes& axes, Plan& plan)
    : row_(plan.names.axis(product(extents_of(axes.rows)))),
      column_(plan.names.axis(product(extents_of(axes.columns)))),
      accumulator_(group.accumulator),
      own_(instantiate(group.epilogue, with_flat(with_flat({}, axes.rows, row_), axes.columns, column_))) {
  const Chain* chain = plan.neighbours.chain;
  if (chain == nullptr || chain->result < 0 || !axes.batch.empty() || column_.is_constant() ||
      !column_.extent().is_constant() || own_[0].address != row_ * column_.extent() + column_ ||
      !own_[0].condition.is_true())
    return;
  std::vector<Use> uses;
  for (const Chain::Reader& reader : chain->readers) {
    const Exprs points = std::visit([](const auto& link) { return link.axes; }, reader);
    for (const Store& store : stores_of(reader)) {
      if (!take(points, store, chain->result, uses)) return;
    }
  }
  takes_readers_ = pair_columns(uses);
}

bool StreamEpilogue::take(const Exprs& axes, const Store& store, int result, std::vector<Use>& uses) {
  const auto loads_of_result = [&](const Store& each) {
    Exprs loads = collect(exprs_of(Serial{.stores = {each}}), ExprKind::Load);
    std::erase_if(loads, [&](const Expr& load) { return load.id() != result; });
    return loads;
  };
  const int64_t columns = *column_.extent().as_int();
  std::optional<ColumnRun> run;
  for (const Expr& load : loads_of_result(store)) {
    if (!load.predicate().is_true() || load.position()[0].contains(ExprKind::Load)) return false;
    if (!run) run = as_column_run(load.position()[0], axes, extents_of({&row_, 1})[0], columns);
  }
  if (!run) return false;
  const Expr inside = ge(column_, run->first) & lt(column_, run->first + run->count);
  const ExprMap at = with_flat(with_flat({}, run->rows, row_), run->columns, column_ - run->first);
  stores_.push_back(instantiate(Stores{store}, at, inside)[0]);
  for (const Expr& load : loads_of_result(stores_.back())) {
    const Expr column = load.position()[0] - row_ * columns;
    if (depends_on(column, row_) || column.contains(ExprKind::Symbol)) return false;
    uses.push_back({load, column, run->first, run->first + run->count});
  }
  return true;
}

bool StreamEpilogue::pair_columns(const std::vector<Use>& uses) {
  bool stays_in_worker = true;
  bool are_partners = true;
  int64_t distance = 0;
  for (const Use& use : uses) {
    columns_[use.load] = use.column;
    if (use.column == column_) continue;
    for (int64_t own = use.first; own < use.end && (stays_in_worker || are_partners); ++own) {
      const int64_t other = substitute(use.column, {{column_, own}}).as_int().value_or(-kWorkerColumns);
      if (distance == 0) distance = std::abs(other - own);
      stays_in_worker = stays_in_worker && other / kWorkerColumns == own / kWorkerColumns;
      are_partners = are_partners && distance > 0 && other == own + (own / distance % 2 == 0 ? distance : -distance);
    }
  }
  if (stays_in_worker) return true;
  if (!are_partners || distance % kHalf != 0 || *column_.extent().as_int() % (2 * distance) != 0) return false;
  distance_ = distance;
  return true;
}

Expr StreamEpilogue::column_at(const Expr& place) const {
  if (distance_ == 0) return place;
  const Expr worker = floor_div(place, kWorkerColumns);
  const Expr half = floor_mod(floor_div(place, kHalf), 2);
  const int64_t workers = distance_ / kHalf;
  return (worker + (floor_div(worker, workers) + half) * workers) * kHalf + floor_mod(place, kHalf);
}

Stores StreamEpilogue::stores(const ExprMap& batch, const Expr& row, const Expr& first, const Expr& local,
                              FunctionRef<Expr(const Expr&)> sum_at, const Expr& valid) const {
  const Expr column = column_at(first + local);
  const Expr is_stored = valid & lt(column, extents_of({&column_, 1})[0]);
  ExprMap at = with(batch, {row_, column_}, {row, column});
  if (!takes_readers_) {
    at[accumulator_] = sum_at(local);
    return instantiate(own_, at, is_stored);
  }
  ExprMap results;
  for (const auto& [load, other] : columns_) {
    const Expr partner = local + (1 - 2 * floor_mod(floor_div(local, kHalf), 2)) * kHalf;
    const Expr place = other == column_ ? local : distance_ > 0 ? partner : local + other - column_;
    const Expr value = substitute(own_[0].value, {{accumulator_, sum_at(place)}, {column_, other}});
    results[load] = predicated(value, load.predicate());
  }
  return instantiate(instantiate(stores_, results), at, is_stored);
}

}  // namespace isorun::compiler::schedule
