#include "compiler/ops/generation.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::aten {
namespace {

/// That of the argument "size", or else that of the input.
Shape shape_to_make(Context& c) {
  c.ignore("self stride");
  return c.has("size") ? ops::checked_shape(c.b, c.sizes("size")) : c.tensor("self").shape;
}

Lower filled_with(double value) {
  return [=](Context& c) { return ops::fill(c.b, shape_to_make(c), constant(c.type(), value)); };
}

Lower filled_from(std::string_view name) {
  return [=](Context& c) { return ops::fill(c.b, shape_to_make(c), c.scalar(name, c.type())); };
}

Results count_up(Context& c) {
  bool is_whole = true;
  for (const std::string_view name : {"start", "end", "step"})
    is_whole = is_whole && !(c.has(name) && is_float(c.tensor(name).type));
  const DType counted = is_whole ? DType::I64 : DType::F64;
  const Expr start = c.scalar("start", counted, 0);
  const Expr step = c.scalar("step", counted, 1);
  const Tensor steps = ops::range(c.b, start, c.scalar("end", counted), step);
  if (is_whole && !is_float(c.type())) return steps;
  // Few GPUs are fast at F64, so only constants are worked out in it.
  const bool is_fixed = !is_whole && steps.shape[0].is_constant() && start.is_constant() && step.is_constant();
  const DType type = !is_float(c.type()) ? DType::I64 : is_fixed ? DType::F64 : compute_type(c.type());
  return c.b.map(steps.shape, [&](const Position& p) {
    return cast(c.type(), cast(type, start) + cast(type, p[0]) * cast(type, step));
  });
}

/// Each half is counted from its own end, so that both ends are exact.
Results evenly_spaced(Context& c) {
  const DType type = is_float(c.type()) ? compute_type(c.type()) : DType::F64;
  const Expr count = ops::checked_shape(c.b, {c.size("steps")})[0];
  const auto end_at = [&](std::string_view name) {
    return cast(type, c.scalar(name, is_float(c.type()) ? type : c.type()));
  };
  const Expr start = end_at("start");
  const Expr end = end_at("end");
  const Expr step = (end - start) / cast(type, max(count - 1, 1));
  return c.b.map({count}, [&](const Position& p) {
    const Expr is_early = lt(p[0], max(floor_div(count, 2), 1));
    return select(is_early, start + step * cast(type, p[0]), end - step * cast(type, count - 1 - p[0]));
  });
}

Results identity_matrix(Context& c) {
  const Shape shape = ops::checked_shape(c.b, {c.size("n"), c.size("m", c.size("n"))});
  return c.b.map(shape, [&](const Position& p) { return cast(c.type(), eq(p[0], p[1])); });
}

Results one_hot_rows(Context& c) {
  const Tensor classes = c.tensor("self");
  ops::require_integer(classes, "the classes");
  Expr depth = c.size("num_classes", -1);
  if (depth.as_int() == -1) {
    const Tensor last =
        c.b.reduce(ScalarOp::Max, {}, classes.shape, [&](const Position&, const Position& p) { return classes.at(p); });
    depth = ops::read_size(c.b, last.at({}) + 1);
  }
  ops::check_between(c.b, classes, 0, depth - 1, "class");
  return ops::one_hot(c.b, classes, ops::checked_shape(c.b, {depth})[0], classes.rank(), constant(c.type(), 0),
                      constant(c.type(), 1), false);
}

Results uniform_numbers(Context& c) {
  ops::require_float({.type = c.type()}, "the result");
  const Tensor draws = ops::random_uniform(c.b, c.lowering.next_random_key(), c.type(), shape_to_make(c));
  // Rounding to a narrow type must not reach 1.
  const Expr below_one = constant_bits(c.type(), from_double(c.type(), 1) - 1);
  return ops::unary(c.b, draws, [&](const Expr& e) { return min(cast(c.type(), e), below_one); });
}

Results random_order(Context& c) {
  const Shape shape = ops::checked_shape(c.b, {c.size("n")});
  const ops::RandomKey key = c.lowering.next_random_key();
  const Tensor keys = c.b.map(shape, [&](const Position& p) { return ops::random_bits(key, cast(DType::U64, p[0])); });
  return ops::top_k(c.b, keys, 0, shape[0], false).places;
}

/// The result, and which elements are kept.
Tensors drop_out(Context& c) {
  const Tensor x = c.tensor("input");
  const Expr chance = c.scalar("p", DType::F32);
  ops::require_float(x, "the input");
  const Tensor kept = ops::unary(c.b, ops::random_uniform(c.b, c.lowering.next_random_key(), DType::F32, x.shape),
                                 [&](const Expr& draw) { return ge(draw, chance); });
  const Tensor scaled = ops::elementwise(c.b, {x, kept}, [&](const Exprs& e) {
    const Expr value = ops::widen(e[0]);
    return select(e[1], value / (1 - cast(value.type(), chance)), ops::like(value, 0));
  });
  return {scaled, kept};
}

bool drops_nothing(Context& c) {
  return c.scalar("p", DType::F32) == constant(DType::F32, 0) || !c.flag("train", true);
}

Results dropout(Context& c) {
  c.ignore("train");
  if (drops_nothing(c)) return c.value(c.has("input") ? "input" : "self");
  if (c.node.target != "aten.dropout.default") user_error("it is in training mode; call eval() on the model first");
  return drop_out(c)[0];
}

Results dropout_with_mask(Context& c) {
  c.ignore("train");
  const Tensor x = c.tensor("input");
  return drops_nothing(c) ? Tensors{x, ops::fill(c.b, x.shape, boolean(true))} : drop_out(c);
}

}  // namespace

void add_generation_operators(Registry& registry) {
  registry.add("zeros zeros_like new_zeros zero", filled_with(0));
  registry.add("empty.memory_format empty_like empty_strided new_empty new_empty_strided", filled_with(0));
  registry.add("ones ones_like new_ones", filled_with(1));
  registry.add("full full_like new_full", filled_from("fill_value"));
  registry.add("fill.Scalar,Tensor", filled_from("value"));
  registry.add("scalar_tensor", [](Context& c) { return ops::fill(c.b, {}, c.scalar("s", c.type())); });
  registry.add("arange.default,start,start_step", count_up);
  registry.add("linspace", evenly_spaced);
  registry.add("eye.default,m", identity_matrix);
  registry.add("one_hot", one_hot_rows);
  registry.add("rand rand_like", uniform_numbers);
  registry.add("randn randn_like", [](Context& c) {
    return ops::random_normal(c.b, c.lowering.next_random_key(), c.type(), shape_to_make(c));
  });
  registry.add("randperm", random_order);
  registry.add("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout);
  registry.add("native_dropout", dropout_with_mask);
}

}  // namespace isorun::compiler::import::aten
