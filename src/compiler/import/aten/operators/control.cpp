#include "compiler/import/aten/registry.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::aten {
namespace {

/// Numbers pass through branches and loops as scalars.
Tensors as_tensors(const Context& c, const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(c.elements_of(value));
  return tensors;
}

/// `tensors`, with numbers again wherever `like` has them.
Values as_values(Builder& b, const Tensors& tensors, const Values& like) {
  Values values(tensors.begin(), tensors.end());
  for (size_t i = 0; i < std::min(values.size(), like.size()); ++i) {
    if (like[i].number.defined() && like[i].number.type() == DType::Index) values[i] = b.read_ints(tensors[i]).at(0);
  }
  return values;
}

Values appended(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Read before a branch or a loop, so that no view is worked out inside it and then used outside.
Values settled(const Context& c, Values values) {
  for (Value& value : values) {
    if (value.tensor) value = c.elements_of(value);
  }
  return values;
}

Results branch_on(Context& c) {
  const Values predicate = c.values(0);
  if (predicate.size() != 1) user_error("its predicate is not one value");
  const Graph* sides[] = {&c.graph(1), &c.graph(2)};
  const Values operands = settled(c, c.values(3));
  Values last;
  const auto side = [&](int number) { return as_tensors(c, last = c.lowering.lower_apart(*sides[number], operands)); };
  const Tensors results = c.b.branch(c.condition_of(predicate[0]), [&] { return side(0); }, [&] { return side(1); });
  return as_values(c.b, results, last);
}

Results loop_while(Context& c) {
  const Graph& test = c.graph(0);
  const Graph& body = c.graph(1);
  const Values initial = settled(c, c.values(2));
  const Values extra = settled(c, c.values(3));
  // The one size says whether the loop goes on.
  const auto state_of = [&](const Values& carried) {
    const Values verdict = c.lowering.lower_apart(test, appended(carried, extra));
    if (verdict.size() != 1) user_error("its condition must give one value");
    return tensor::LoopState{as_tensors(c, carried), {select(c.condition_of(verdict[0]), 1, 0)}};
  };
  const auto trip = [&](const tensor::LoopState& now) {
    return state_of(c.lowering.lower_apart(body, appended(as_values(c.b, now.tensors, initial), extra)));
  };
  const tensor::LoopState last = c.b.loop(state_of(initial), [](const Exprs& sizes) { return ne(sizes[0], 0); }, trip);
  return as_values(c.b, last.tensors, initial);
}

/// Runs `body` on the state and each row of `sequences`. It gives the next state, and rows of the other results.
Results scan_rows(Context& c, const Graph& body, const Values& initial, const Values& sequences, const Values& given) {
  Builder& b = c.b;
  const Values extra = settled(c, given);
  const Tensors inputs = as_tensors(c, sequences);
  if (inputs.empty()) user_error("it has nothing to step through");
  for (const Tensor& input : inputs) {
    ops::require_min_rank(input, 1, "each sequence");
    ops::require_equal(b, input.shape[0], inputs[0].shape[0], "the lengths of the sequences");
  }
  Tensors state = as_tensors(c, initial);
  const size_t carried = state.size();
  for (size_t i = carried; i < c.node.outputs.size(); ++i) {
    Shape shape;
    for (const Size& size : c.declared(i).sizes) {
      if (!shape.emplace_back(c.lowering.evaluate(size)).defined())
        user_error("the shape of its result {} depends on data", i);
    }
    state.push_back(ops::zeros(b, c.type(i), ops::checked_shape(b, shape)));
    ops::require_min_rank(state[i], 1, "each result");
    ops::require_equal(b, shape[0], inputs[0].shape[0], "the lengths of the sequences and the results");
  }
  return ops::repeat(b, inputs[0].shape[0], state, [&](const Expr& trip, const Tensors& now) {
    Values arguments(now.begin(), now.begin() + static_cast<ptrdiff_t>(carried));
    for (const Tensor& input : inputs) arguments.emplace_back(ops::take(b, input, 0, trip));
    Tensors next = as_tensors(c, c.lowering.lower_apart(body, appended(arguments, extra)));
    if (next.size() != now.size()) user_error("its body gives {} values, not {}", next.size(), now.size());
    for (size_t i = carried; i < next.size(); ++i) next[i] = ops::put(b, now[i], 0, trip, next[i]);
    return next;
  });
}

/// A region under torch.no_grad or torch.autocast, whose effect shows in the types of its nodes' results.
Lower inlined_after(size_t settings) {
  return [=](Context& c) {
    for (size_t place = 0; place < settings; ++place) c.values(place);
    return c.lowering.lower(c.graph(settings), c.values_from(settings + 1));
  };
}

}  // namespace

void add_control_operators(Registry& registry) {
  registry.add_other("higher_order.cond", branch_on);
  registry.add_other("higher_order.while_loop", loop_while);
  registry.add_other("higher_order.scan",
                     [](Context& c) { return scan_rows(c, c.graph(0), c.values(1), c.values(2), c.values(3)); });
  registry.add_other("higher_order.map_impl",
                     [](Context& c) { return scan_rows(c, c.graph(0), {}, c.values(1), c.values(2)); });
  registry.add_other("higher_order.wrap_with_set_grad_enabled", inlined_after(1));
  registry.add_other("higher_order.wrap_with_autocast", inlined_after(4));
}

}  // namespace isorun::compiler::import::aten
