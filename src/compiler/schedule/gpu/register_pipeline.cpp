#include "compiler/schedule/gpu/register_pipeline.h"

#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {

RegisterPipeline::RegisterPipeline(Writer& writer, Expr step, Expr steps, int held, Stores stores)
    : writer_(writer), step_(std::move(step)), steps_(std::move(steps)), stores_(std::move(stores)) {
  Exprs values;
  for (const Store& store : stores_) values.push_back(store.value);
  // Only the loads run ahead: arithmetic on what they give would have to wait for them.
  Exprs zeros;
  visit(values, [&](const Expr& e) {
    if (e.kind() != ExprKind::Load) return true;
    loads_.push_back(e);
    lanes_.push_back(lanes_of(e));
    zeros.push_back(constant(e.type(), 0));
    return false;
  });
  for (int i = 0; i < held; ++i) first_.push_back(start_loads(i, lt(i, steps_), zeros));
}

Exprs RegisterPipeline::run(const Exprs& initial, FunctionRef<void(const Expr&)> before_stores,
                            FunctionRef<Exprs(const Expr&, const Exprs&)> body) {
  const auto held = std::ssize(first_);
  const auto count = std::ssize(loads_);
  const Expr rounds = floor_div(steps_, held);
  Exprs state;
  for (const Exprs& loaded : first_) state.insert(state.end(), loaded.begin(), loaded.end());
  state.insert(state.end(), initial.begin(), initial.end());

  // A round is unrolled, so that each step keeps its own registers: moving a value would wait for its load.
  state = writer_.fold(rounds, state, 1, [&](const Expr& round, const Exprs& before) {
    Exprs after;
    Exprs carried(before.begin() + held * count, before.end());
    for (int64_t i = 0; i < held; ++i) {
      const Expr step = round * held + i;
      const Exprs loaded(before.begin() + i * count, before.begin() + (i + 1) * count);
      before_stores(step);
      store(step, loaded);
      const Exprs next = start_loads(step + held, lt(round + 1, rounds), loaded);
      after.insert(after.end(), next.begin(), next.end());
      carried = body(step, carried);
    }
    after.insert(after.end(), carried.begin(), carried.end());
    return after;
  });
  return Exprs(state.begin() + held * count, state.end());
}

Exprs RegisterPipeline::start_loads(const Expr& step, const Expr& exists, const Exprs& otherwise) {
  kernel::Builder& ir = writer_.ir();
  // A load may turn out to be zero at some step, and must still have its lanes.
  const auto widened = [&](const Exprs& exprs) {
    kernel::Values values = writer_.values(exprs);
    for (size_t i = 0; i < values.size(); ++i) values[i] = ir.splat(values[i], lanes_[i]);
    return values;
  };
  const auto load = [&] {
    Exprs loads;
    for (const Expr& each : loads_) loads.push_back(substitute(each, {&step_, 1}, {&step, 1}));
    return widened(loads);
  };
  const auto keep = [&] { return widened(otherwise); };
  if (exists.is_constant()) return writer_.wrap(exists.is_true() ? load() : keep());
  return writer_.wrap(ir.branch(writer_.value(exists), load, keep));
}

void RegisterPipeline::store(const Expr& step, const Exprs& loaded) {
  const ExprMap at = with(make_substitution(loads_, loaded), {step_}, {step});
  writer_.store(instantiate(stores_, at));
}

}  // namespace isorun::compiler::schedule
