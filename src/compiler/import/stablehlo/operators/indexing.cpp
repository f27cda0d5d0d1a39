#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// Gather and scatter have different names for the fields of a SliceLayout.
struct LayoutNames {
  std::string_view window;
  std::string_view collapsed;
  std::string_view operand_batch;
  std::string_view indices_batch;
  std::string_view indexed;
};

constexpr LayoutNames kGatherNames = {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                      "start_indices_batching_dims", "start_index_map"};
constexpr LayoutNames kScatterNames = {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                       "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

ops::SliceLayout read_layout(const Context& c, const LayoutNames& names, const Tensor& x, const Tensor& indices) {
  return {.window = c.dimensions(names.window, x.rank() + indices.rank()),
          .collapsed = c.dimensions(names.collapsed, x.rank()),
          .operand_batch = c.dimensions(names.operand_batch, x.rank()),
          .indices_batch = c.dimensions(names.indices_batch, indices.rank()),
          .indexed = c.dimensions(names.indexed, x.rank()),
          .index_vector = c.dimension("index_vector_dim", indices.rank() + 1, 0)};
}

Tensor gather(Context& c, const Shape& sizes) {
  return ops::gather_slices(c.b, c.input(0), c.input(1), read_layout(c, kGatherNames, c.input(0), c.input(1)), sizes);
}

Results scatter(Context& c) {
  const size_t count = c.operands.size() / 2;
  if (count == 0 || c.operands.size() % 2 == 0) user_error("it takes operands, indices and as many updates");
  Tensors operands = c.inputs(0, count);
  Tensors updates = c.inputs(count + 1);
  for (size_t k = 0; k < count; ++k) {
    operands[k] = ops::convert(c.b, operands[k], c.result_type(k));
    updates[k] = ops::convert(c.b, updates[k], c.result_type(k));
  }
  return ops::scatter_slices(
      c.b, operands, c.input(count), updates, read_layout(c, kScatterNames, operands[0], c.input(count)),
      [&](const Exprs& olds, const Exprs& news) { return c.combine(c.region(0), olds, news); },
      c.attributes.integer_at("unique_indices", 0) != 0, true);
}

}  // namespace

void add_indexing_operators(Registry& registry) {
  registry.add("gather", [](Context& c) -> Results { return gather(c, c.sizes("slice_sizes", c.input(0).rank())); });
  registry.add("dynamic_gather", [](Context& c) -> Results { return gather(c, c.read_ints(2, c.input(0).rank())); });
  registry.add("scatter", scatter);
  registry.add("dynamic_slice", [](Context& c) -> Results {
    return ops::read_block(c.b, c.input(0), c.inputs(1), c.sizes("slice_sizes", c.input(0).rank()));
  });
  registry.add("dynamic_update_slice",
               [](Context& c) -> Results { return ops::write_block(c.b, c.input(0), c.inputs(2), c.input(1)); });
}

}  // namespace isorun::compiler::import::stablehlo
