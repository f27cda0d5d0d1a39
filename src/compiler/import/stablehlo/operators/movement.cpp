#include "compiler/ops/movement.h"

#include "compiler/import/stablehlo/constants.h"
#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/folds.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::stablehlo {
namespace {

Tensor iota(Context& c, const Shape& shape) {
  const int along = c.dimension("iota_dimension", static_cast<int>(shape.size()));
  return c.b.map(shape, [&](const Position& p) { return cast(c.result_type(), p[along]); });
}

Tensor broadcast_in_dim(Context& c, const Shape& shape) {
  const Tensor x = c.input(0);
  const ops::Dimensions places = c.dimensions("broadcast_dimensions", static_cast<int>(shape.size()));
  if (std::ssize(places) != x.rank()) user_error("there are {} places for {} dimensions", places.size(), x.rank());
  const Shape kept = ops::picked(shape, places);
  ops::require_broadcastable(c.b, x.shape, kept);
  return c.b.map(shape, [&](const Position& p) { return ops::broadcast_at(c.b, x, kept, ops::picked(p, places)); });
}

Results broadcast(Context& c) {
  const Exprs added = c.sizes("broadcast_sizes", c.attributes.ints_at("broadcast_sizes").size());
  return ops::broadcast_to(c.b, c.input(0), ops::checked_shape(c.b, ops::joined(added, c.input(0).shape)));
}

Tensor reshape(Context& c, const Shape& shape) {
  ops::require_equal(c.b, c.input(0).elements(), product(shape), "the numbers of elements before and after");
  return ops::reshape(c.b, c.input(0), shape);
}

Tensor slice(Context& c, const Exprs& starts, const Exprs& limits, const Exprs& steps) {
  const Tensor x = c.input(0);
  std::vector<ops::Stride> strides;
  for (int d = 0; d < x.rank(); ++d) {
    c.b.check(ge(starts[d], 0) & le(starts[d], limits[d]) & le(limits[d], x.shape[d]) & gt(steps[d], 0),
              "cannot slice {}:{}:{} from {} elements", {starts[d], limits[d], steps[d], x.shape[d]});
    strides.push_back({starts[d], ceil_div(limits[d] - starts[d], steps[d]), steps[d]});
  }
  return ops::slice(c.b, x, strides);
}

Tensor pad(Context& c, const Exprs& before, const Exprs& after, const Exprs& gaps) {
  ops::require_same_type({c.input(0), c.input(1)});
  const Expr value = c.scalar(1);
  return ops::pad(c.b, ops::dilate(c.b, c.input(0), gaps, value), before, after, ops::PadMode::Constant, value);
}

Results reverse(Context& c) {
  Tensor x = c.input(0);
  for (const int d : c.dimensions("dimensions", x.rank())) x = ops::reverse(c.b, x, d);
  return x;
}

Results get_dimension_size(Context& c) {
  const Tensor x = c.input(0);
  return c.b.from_elements(c.result_type(), {}, {x.shape[c.dimension("dimension", x.rank())]});
}

Results set_dimension_size(Context& c) {
  const Tensor x = c.input(0);
  const int along = c.dimension("dimension", x.rank());
  return slice(c, Exprs(x.rank(), 0), ops::replaced(x.shape, along, c.read_ints(1, 1)[0]), Exprs(x.rank(), 1));
}

}  // namespace

void add_movement_operators(Registry& registry) {
  for (const std::string_view name : {"constant", "chlo.constant"}) {
    registry.add(name, [](Context& c) -> Results { return constant_value(c); });
  }
  registry.add("iota", [](Context& c) -> Results { return iota(c, c.result_shape()); });
  registry.add("dynamic_iota", [](Context& c) -> Results { return iota(c, c.read_shape(0)); });
  registry.add("broadcast", broadcast);
  registry.add("broadcast_in_dim", [](Context& c) -> Results { return broadcast_in_dim(c, c.result_shape()); });
  registry.add("dynamic_broadcast_in_dim", [](Context& c) -> Results { return broadcast_in_dim(c, c.read_shape(1)); });
  registry.add("reshape", [](Context& c) -> Results { return reshape(c, c.result_shape()); });
  registry.add("dynamic_reshape", [](Context& c) -> Results { return reshape(c, c.read_shape(1)); });
  registry.add("transpose", [](Context& c) -> Results {
    return ops::transpose(c.b, c.input(0), c.attributes.ints_at("permutation"));
  });
  registry.add("reverse", reverse);
  registry.add("concatenate", [](Context& c) -> Results {
    return ops::concat(c.b, c.inputs(), c.dimension("dimension", c.input(0).rank()));
  });
  registry.add("slice", [](Context& c) -> Results {
    const size_t rank = c.input(0).shape.size();
    return slice(c, c.sizes("start_indices", rank), c.sizes("limit_indices", rank), c.sizes("strides", rank));
  });
  registry.add("real_dynamic_slice", [](Context& c) -> Results {
    const size_t rank = c.input(0).shape.size();
    return slice(c, c.read_ints(1, rank), c.read_ints(2, rank), c.read_ints(3, rank));
  });
  registry.add("pad", [](Context& c) -> Results {
    const size_t rank = c.input(0).shape.size();
    return pad(c, c.sizes("edge_padding_low", rank), c.sizes("edge_padding_high", rank),
               c.sizes("interior_padding", rank));
  });
  registry.add("dynamic_pad", [](Context& c) -> Results {
    const size_t rank = c.input(0).shape.size();
    return pad(c, c.read_ints(2, rank), c.read_ints(3, rank), c.read_ints(4, rank));
  });
  registry.add("get_dimension_size", get_dimension_size);
  registry.add("set_dimension_size", set_dimension_size);
}

}  // namespace isorun::compiler::import::stablehlo
