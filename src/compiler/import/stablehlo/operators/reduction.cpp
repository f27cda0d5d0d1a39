#include <algorithm>

#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/folds.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// The operands of a reduction and then their initial values, in the types of the results.
struct Reduced {
  Reduced(Context& c, size_t other_operands) {
    const size_t count = c.op.unpacked_result_types().size();
    if (count == 0 || c.operands.size() != 2 * count + other_operands) {
      user_error("it has {} operands for {} results", c.operands.size(), count);
    }
    for (size_t k = 0; k < count; ++k) {
      operands.push_back(ops::convert(c.b, c.input(k), c.result_type(k)));
      init.push_back(cast(c.result_type(k), c.scalar(count + k)));
      ops::require_rank(operands[k], operands[0].rank(), "each operand");
    }
  }

  Tensors operands;
  Exprs init;
};

auto combiner(const Context& c, size_t region) {
  return [&c, region](const Exprs& first, const Exprs& second) { return c.combine(c.region(region), first, second); };
}

/// What describes a window, with an item for each dimension, or two for `padding`.
struct WindowLists {
  Exprs sizes;
  Exprs strides;
  Exprs base_dilations;
  Exprs dilations;
  Exprs padding;

  ops::Window window() const {
    ops::Window result;
    for (size_t d = 0; d < sizes.size(); ++d) {
      result.axes.push_back({sizes[d], ops::fixed(strides[d], "a stride"), ops::fixed(dilations[d], "a dilation"),
                             padding[2 * d], padding[2 * d + 1]});
    }
    return result;
  }
};

WindowLists window_attributes(const Context& c) {
  const size_t rank = c.input(0).shape.size();
  return {c.sizes("window_dimensions", rank, 1), c.sizes("window_strides", rank, 1), c.sizes("base_dilations", rank, 1),
          c.sizes("window_dilations", rank, 1), c.sizes("padding", 2 * rank, 0)};
}

Tensors reduce_window(Context& c, Reduced reduced, const WindowLists& lists) {
  const std::optional<Ints>& declared = Context::tensor_result(c.op, 0).shape;
  const bool is_empty =
      declared && std::ranges::count(*declared, 0) != 0 && std::ranges::count(*declared, kDynamicSize) == 0;
  Exprs gaps;
  for (const Expr& dilation : lists.base_dilations) gaps.push_back(dilation - 1);
  for (size_t k = 0; k < reduced.operands.size(); ++k) {
    Tensor& x = reduced.operands[k];
    x = is_empty ? ops::zeros(c.b, x.type, c.result_shape()) : ops::dilate(c.b, x, gaps, reduced.init[k]);
  }
  if (is_empty) return reduced.operands;
  return ops::fold_each_window(c.b, reduced.operands, lists.window(), reduced.init, combiner(c, 0));
}

Results dynamic_reduce_window(Context& c) {
  constexpr size_t kLists = 5;
  const Reduced reduced(c, kLists);
  const size_t first = c.operands.size() - kLists;
  const size_t rank = c.input(0).shape.size();
  return reduce_window(c, reduced,
                       {c.read_ints(first, rank), c.read_ints(first + 1, rank), c.read_ints(first + 2, rank),
                        c.read_ints(first + 3, rank), c.read_ints(first + 4, 2 * rank)});
}

Results reduce(Context& c) {
  const Reduced reduced(c, 0);
  return ops::fold_dimensions(c.b, reduced.operands, c.dimensions("dimensions", c.input(0).rank()), reduced.init,
                              combiner(c, 0));
}

Results select_and_scatter(Context& c) {
  const auto keeps_first = [&](const Expr& x, const Expr& y) {
    return c.evaluate(c.region(0), {x, y}, {DType::Bool})[0];
  };
  WindowLists lists = window_attributes(c);
  lists.dilations.assign(lists.sizes.size(), 1);
  return ops::select_and_scatter(c.b, c.input(0), lists.window(), keeps_first,
                                 ops::convert(c.b, c.input(1), c.result_type()), cast(c.result_type(), c.scalar(2)),
                                 combiner(c, 1));
}

/// By the comparator in region 0.
Tensors sort(Context& c, Tensors operands, int along) {
  const Shape shape = c.input(0).shape;
  const int last = c.input(0).rank() - 1;
  for (Tensor& x : operands) {
    ops::require_shape(c.b, x, shape, "each operand");
    x = ops::move_axis(c.b, x, along, last);
  }
  const auto before = [&](const Exprs& first, const Exprs& second) {
    Exprs pairs;
    for (size_t k = 0; k < first.size(); ++k) pairs = ops::joined(pairs, {first[k], second[k]});
    return c.evaluate(c.region(0), pairs, {DType::Bool})[0];
  };
  Tensors sorted = c.b.sort(operands[0].shape, before, [&](const Position& p) {
    Exprs elements;
    for (const Tensor& x : operands) elements.push_back(x.at(p));
    return elements;
  });
  for (Tensor& x : sorted) x = ops::move_axis(c.b, x, last, along);
  return sorted;
}

Tensors top_k(Context& c, const Expr& count, bool greatest = true) {
  const Tensor x = c.input(0);
  ops::require_min_rank(x, 1, "the operand");
  const Tensor keys =
      ops::unary(c.b, x, [](const Expr& e) { return is_float(e.type()) ? ops::total_order_key(e) : e; });
  const Tensor places = ops::top_k(c.b, keys, x.rank() - 1, count, greatest).places;
  const Tensor values = c.b.map(
      places.shape, [&](const Position& p) { return x.at(ops::replaced(p, x.rank() - 1, ops::place_at(places, p))); });
  return {values, ops::convert(c.b, places, c.result_type(1))};
}

Results top_k_with(Context& c, const Attribute& attributes) {
  return top_k(c, attributes.integer_at("k"), attributes.integer_at("largest", 1) != 0);
}

/// The exact answer meets any target of recall.
Results approximate_top_k(Context& c) {
  const int along =
      ops::normalize_axis(c.attributes.at("mhlo.backend_config").integer_at("reduction_dim"), c.input(0).rank());
  const Shape shape = c.result_shape();
  if (shape.size() != c.input(0).shape.size()) user_error("its result and operand differ in rank");
  c.b.check(le(shape[along], c.input(0).shape[along]), "it cannot give more elements than it gets");
  Tensors sorted = sort(c, c.inputs(0, c.op.unpacked_result_types().size()), along);
  for (Tensor& x : sorted) x = ops::slice_axis(c.b, x, along, {0, shape[along]});
  return sorted;
}

Results map(Context& c) {
  if (std::ssize(c.dimensions("dimensions", c.input(0).rank())) != c.input(0).rank()) {
    user_error("it must apply to all dimensions");
  }
  const Tensors operands = c.inputs();
  for (const Tensor& x : operands) ops::require_shape(c.b, x, operands[0].shape, "each operand");
  return c.b.map(c.input(0).shape, [&](const Position& p) {
    Exprs elements;
    for (const Tensor& x : operands) elements.push_back(x.at(p));
    return c.evaluate(c.region(0), elements, {c.result_type()})[0];
  });
}

}  // namespace

void add_reduction_operators(Registry& registry) {
  registry.add("map", map);
  registry.add("reduce", reduce);
  registry.add("reduce_window",
               [](Context& c) -> Results { return reduce_window(c, Reduced(c, 0), window_attributes(c)); });
  registry.add("@stablehlo.dynamic_reduce_window", dynamic_reduce_window);
  registry.add("select_and_scatter", select_and_scatter);
  registry.add("sort", [](Context& c) -> Results {
    return sort(c, c.inputs(), c.dimension("dimension", c.input(0).rank(), -1));
  });
  for (const std::string_view name : {"chlo.top_k", "mhlo.topk"}) {
    registry.add(name, [](Context& c) { return top_k_with(c, c.attributes); });
  }
  registry.add("@mhlo.topk", [](Context& c) { return top_k_with(c, c.attributes.at("mhlo.attributes")); });
  registry.add("@stablehlo.dynamic_top_k", [](Context& c) -> Results { return top_k(c, c.read_ints(1, 1)[0]); });
  registry.add("@ApproxTopK", approximate_top_k);
}

}  // namespace isorun::compiler::import::stablehlo
