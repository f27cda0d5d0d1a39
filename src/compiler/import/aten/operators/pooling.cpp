#include "compiler/ops/pooling.h"
#include "compiler/import/aten/layers.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/adaptive_pooling.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/unpooling.h"

namespace isorun::compiler::import::aten {
namespace {

Results pool_greatest(Context& c, size_t rank) {
  const ops::Window window = read_window(c, rank);
  return with_batch(c.b, c.tensor("self"), rank, [&](const Tensor& x) {
    const Tensor peaks = ops::max_pool(c.b, x, window);
    if (c.node.outputs.size() == 1) return Tensors{peaks};
    const Expr plane = cast(DType::I64, max(product(ops::sublist(x.shape, 2)), 1));
    return Tensors{peaks, ops::unary(c.b, ops::max_pool_offsets(c.b, x, window, false),
                                     [&](const Expr& offset) { return offset % plane; })};
  });
}

Results pool_average(Context& c, size_t rank) {
  const ops::Window window = read_window(c, rank);
  const bool padding_counts = c.flag("count_include_pad", true);
  return with_batch(c.b, c.operand("self"), rank, [&](const Tensor& x) {
    if (!c.has("divisor_override")) return Tensors{ops::average_pool(c.b, x, window, padding_counts)};
    const Tensor means = ops::average_pool(c.b, ops::widen(c.b, x), window, padding_counts);
    const ops::Sliding sliding(c.b, window, x);
    return Tensors{c.b.map(means.shape, [&](const Position& p) {
      const Expr count = cast(means.type, sliding.count(ops::sublist(p, 2), padding_counts));
      return means.at(p) * count / c.scalar("divisor_override", means.type);
    })};
  });
}

Exprs pooled_sizes(Context& c, size_t rank) {
  const Exprs sizes = c.sizes("output_size");
  return sizes.size() == 1 ? Exprs(rank, sizes[0]) : sizes;
}

Results windows_to_columns(Context& c) {
  const ops::Window window = read_window(c, 2);
  return with_batch(c.b, c.tensor("self"), 2, [&](const Tensor& x) {
    const ops::Sliding sliding(c.b, window, x);
    const Shape rows = ops::inserted(window.sizes(), 0, x.shape[1]);
    return Tensors{c.b.map({x.shape[0], product(rows), product(sliding.places())}, [&](const Position& p) {
      const Position row = delinearize(p[1], rows);
      const Position source = sliding.source(delinearize(p[2], sliding.places()), ops::sublist(row, 1));
      return x.at(ops::joined({p[0], row[0]}, source), sliding.is_inside(source));
    })};
  });
}

Results columns_to_windows(Context& c) {
  return with_batch(c.b, c.tensor("self"), 1, [&](const Tensor& x) {
    return Tensors{ops::fold_windows(c.b, x, ops::checked_shape(c.b, pooled_sizes(c, 2)), read_window(c, 2))};
  });
}

}  // namespace

void add_pooling_operators(Registry& registry) {
  for (const size_t rank : {1, 2, 3}) {
    registry.add(format("max_pool{0}d max_pool{0}d_with_indices", rank),
                 [=](Context& c) { return pool_greatest(c, rank); });
    registry.add(format("avg_pool{}d", rank), [=](Context& c) { return pool_average(c, rank); });
    const Lower adaptive = [=](Context& c) {
      return ops::adaptive_average_pool(c.b, c.operand("self"), pooled_sizes(c, rank));
    };
    registry.add(format("adaptive_avg_pool{}d", rank), adaptive);
    if (rank > 1) registry.add(format("_adaptive_avg_pool{}d", rank), adaptive);
    registry.add(format("adaptive_max_pool{}d", rank),
                 [=](Context& c) { return ops::adaptive_max_pool(c.b, c.tensor("self"), pooled_sizes(c, rank)); });
  }
  registry.add("im2col", windows_to_columns);
  registry.add("col2im", columns_to_windows);
}

}  // namespace isorun::compiler::import::aten
