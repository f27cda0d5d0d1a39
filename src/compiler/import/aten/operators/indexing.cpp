#include <cmath>

#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"
#include "compiler/ops/subscripts.h"

namespace isorun::compiler::import::aten {
namespace {

using ops::Bounds;
using ops::Update;

/// Bytes are an older form of a mask.
Tensors subscripts_of(Context& c) {
  Tensors indices = c.optional_tensors("indices");
  Tensors integers;
  for (Tensor& index : indices) {
    if (index.defined() && index.type == DType::U8) index = ops::convert(c.b, index, DType::Bool);
    if (index.defined() && index.type != DType::Bool) integers.push_back(index);
  }
  common_shape(c.b, integers);
  return indices;
}

Results select_along(Context& c) {
  const Tensor x = c.at_least_list("self");
  return ops::gather(c.b, x, c.at_least_list("index"), c.axis("dim", x), Bounds::FromStart);
}

Results gather_along(Context& c) {
  c.ignore("sparse_grad");
  const Tensor x = c.at_least_list("self");
  const Tensor index = c.at_least_list("index");
  const int axis = c.axis("dim", x);
  if (index.elements().as_int() == 0) return ops::zeros(c.b, x.type, index.shape);
  return ops::gather_elements(c.b, x, index, axis, Bounds::FromStart);
}

Update update_named(std::string_view name) {
  if (name.empty()) return Update::Replace;
  if (name == "add" || name == "sum" || name == "mean") return Update::Add;
  if (name == "multiply" || name == "prod") return Update::Mul;
  if (name == "amax" || name == "amin") return name == "amax" ? Update::Max : Update::Min;
  user_error("there is no reduction \"{}\"", name);
}

/// `scatter` writes some updates into a tensor, and `updates` are all of them.
Tensor reduce_into(Context& c, const Tensor& x, const Tensor& updates, std::string_view reduction,
                   FunctionRef<Tensor(const Tensor& into, const Tensor& updates, Update)> scatter) {
  Builder& b = c.b;
  const Update how = update_named(reduction);
  const auto fold = [&](Tensor into, const Tensor& parts) {
    if (!c.flag("include_self", true)) {
      const ScalarOp op = how == Update::Mul   ? ScalarOp::Mul
                          : how == Update::Max ? ScalarOp::Max
                          : how == Update::Min ? ScalarOp::Min
                                               : ScalarOp::Add;
      into = scatter(into, ops::fill(b, parts.shape, tensor::identity_of(op, parts.type)), Update::Replace);
    }
    return scatter(into, parts, how);
  };
  const Tensor folded = fold(x, updates);
  if (reduction != "mean") return folded;
  ops::require_number(x, "the input");
  const Expr one = constant(DType::I32, 1);
  const Tensor counts = fold(ops::fill(b, x.shape, one), ops::fill(b, updates.shape, one));
  return ops::elementwise(b, {folded, counts}, [&](const Exprs& e) {
    const Expr count = cast(compute_type(x.type), e[1]);
    return is_float(x.type) ? ops::widen(e[0]) / count : floor_div(e[0], count);
  });
}

/// The source may be larger than the index.
Results scatter_along(Context& c, std::string_view reduction) {
  c.ignore("include_self");
  const Tensor x = c.at_least_list("self");
  const Tensor index = c.at_least_list("index");
  const int axis = c.axis("dim", x);
  const Tensor source = c.has("src") ? convert_tensor(c.b, c.at_least_list("src"), x.type)
                                     : ops::fill(c.b, index.shape, c.scalar("value", x.type));
  if (index.elements().as_int() == 0) return x;
  ops::require_rank(source, index.rank(), "the source");
  for (int d = 0; d < index.rank(); ++d)
    c.b.check(le(index.shape[d], source.shape[d]), "the index is larger than the source");
  return reduce_into(c, x, relabeled(c.b, source, index.shape), reduction,
                     [&](const Tensor& into, const Tensor& updates, Update how) {
                       return ops::scatter_elements(c.b, into, index, updates, axis, how, Bounds::FromStart);
                     });
}

/// Writes whole parts along `axis`, at a list of places.
Tensor scatter_parts(Builder& b, const Tensor& x, int axis, const Tensor& places, const Tensor& parts, Update how,
                     Bounds bounds) {
  ops::require_rank(places, 1, "the index");
  ops::require_rank(parts, x.rank(), "the source");
  const Tensor index = b.map(parts.shape, [&](const Position& p) { return places.at({p[axis]}); });
  ops::require_shape(b, parts, ops::replaced(x.shape, axis, places.shape[0]), "the source");
  return ops::scatter_elements(b, x, index, parts, axis, how, bounds);
}

Results update_parts(Context& c, std::string_view reduction) {
  const Tensor x = c.at_least_list("self");
  const Tensor index = c.at_least_list("index");
  const int axis = c.axis("dim", x);
  const bool fills = c.has("value");
  Tensor source = fills ? ops::fill(c.b, ops::replaced(x.shape, axis, index.shape[0]), c.scalar("value", x.type))
                        : convert_tensor(c.b, c.at_least_list("source"), x.type);
  if (c.has("alpha")) {
    const Expr alpha = c.scalar("alpha", x.type);
    source = ops::unary(c.b, source, [&](const Expr& e) { return x.type == DType::Bool ? e & alpha : e * alpha; });
  }
  return reduce_into(c, x, source, reduction, [&](const Tensor& into, const Tensor& updates, Update how) {
    return scatter_parts(c.b, into, axis, index, updates, how, fills ? Bounds::FromEitherEnd : Bounds::FromStart);
  });
}

Results embedding(Context& c) {
  c.ignore("padding_idx scale_grad_by_freq sparse");
  ops::require_rank(c.tensor("weight"), 2, "the table");
  return ops::gather(c.b, c.tensor("weight"), c.tensor("indices"), 0, Bounds::FromStart);
}

/// The other three results serve the backward pass.
Results embedding_bag(Context& c) {
  c.ignore("scale_grad_by_freq sparse");
  Builder& b = c.b;
  const Tensor table = c.tensor("weight");
  const Tensor indices = c.tensor("indices");
  const Tensor offsets = c.tensor("offsets");
  ops::require_float(table, "the table");
  ops::require_rank(table, 2, "the table");
  ops::require_rank(indices, 1, "the indices");
  ops::require_rank(offsets, 1, "the offsets");
  const Expr& count = indices.shape[0];
  const Expr bags = ops::checked_shape(b, {offsets.shape[0] - (c.flag("include_last_offset") ? 1 : 0)})[0];
  const Tensor scales = c.optional_tensor("per_sample_weights");
  if (scales.defined()) ops::require_shape(b, scales, {count}, "the weights of the samples");
  const Expr padding = c.size("padding_idx", -1);
  // Without the overload's None, -1 means that there is no padding, and with it the last row.
  const bool wraps = c.node.target.ends_with(".padding_idx") && c.has("padding_idx");
  const Expr skipped = wraps ? floor_mod(padding, max(table.shape[0], 1)) : padding;
  const int64_t mode = c.integer("mode", 0);
  constexpr int64_t kMean = 1;
  constexpr int64_t kMax = 2;

  const Expr one = constant(DType::I32, 1);
  const Tensor starts = scatter_parts(b, ops::zeros(b, DType::I32, {count + 1}), 0, offsets,
                                      ops::fill(b, offsets.shape, one), Update::Add, Bounds::FromStart);
  const Tensor begun = ops::cumulate(b, ScalarOp::Add, starts, 0, false, false);
  // What is in no bag goes to one more, which is dropped.
  const Tensor bag_of = b.map({count}, [&](const Position& p) {
    const Expr is_left_out = eq(cast(DType::I64, indices.at(p)), cast(DType::I64, skipped)) | eq(begun.at(p), 0);
    return select(is_left_out, cast(DType::I32, bags), begun.at(p) - 1);
  });
  const Tensor picked = ops::widen(b, ops::gather(b, table, indices, 0, Bounds::FromStart));
  const Tensor rows = b.map(picked.shape, [&](const Position& p) {
    return scales.defined() ? picked.at(p) * cast(picked.type, scales.at({p[0]})) : picked.at(p);
  });
  const Tensor blank = ops::fill(b, {bags + 1, table.shape[1]}, constant(rows.type, mode == kMax ? -INFINITY : 0));
  const Tensor folded =
      scatter_parts(b, blank, 0, bag_of, rows, mode == kMax ? Update::Max : Update::Add, Bounds::Unchecked);
  const Tensor sizes = scatter_parts(b, ops::zeros(b, DType::I32, {bags + 1}), 0, bag_of, ops::fill(b, {count}, one),
                                     Update::Add, Bounds::Unchecked);
  return b.map({bags, table.shape[1]}, [&](const Position& p) {
    const Expr size = sizes.at({p[0]});
    if (mode == kMax) return select(gt(size, 0), folded.at(p), constant(rows.type, 0));
    return mode == kMean ? folded.at(p) / cast(rows.type, max(size, 1)) : folded.at(p);
  });
}

Results selected_by_mask(Context& c) {
  const Shape shape = common_shape(c.b, {c.tensor("self"), c.tensor("mask")});
  const auto listed = [&](std::string_view name) {
    return ops::reshape(c.b, ops::broadcast_to(c.b, c.tensor(name), shape), {product(shape)});
  };
  return ops::compress(c.b, listed("self"), listed("mask"), 0);
}

Results coordinate_lists(Context& c) {
  const Tensor places = ops::non_zero(c.b, c.at_least_list(c.has("self") ? "self" : "condition"));
  Tensors lists;
  for (int64_t d = 0; d < ops::fixed(places.shape[0], "the rank"); ++d) lists.push_back(ops::take(c.b, places, 0, d));
  return lists;
}

/// Counts the boundaries that come before each element.
Results search_sorted(Context& c, std::string_view name) {
  c.ignore("out_int32 sorter");
  const DType type = promoted_type(c, {"self", name});
  const Tensor x = convert_tensor(c.b, c.tensor("self"), type);
  const Tensor boundaries = convert_tensor(c.b, c.tensor(name), type);
  ops::require_number(x, "the input");
  ops::require_min_rank(boundaries, 1, "the boundaries");
  const int last = boundaries.rank() - 1;
  if (last > 0) {
    ops::require_rank(x, boundaries.rank(), "the input");
    ops::require_shape(c.b, x, ops::replaced(boundaries.shape, last, x.shape[last]), "the input");
  }
  const bool counts_equal = c.text("side", c.flag("right") ? "right" : "left") == "right";
  return c.b.reduce(ScalarOp::Add, x.shape, {boundaries.shape[last]}, [&](const Position& p, const Position& k) {
    const Expr boundary = boundaries.at(ops::joined(ops::sublist(p, 0, last), k));
    return cast(DType::I32, !(counts_equal ? gt(boundary, x.at(p)) : ge(boundary, x.at(p))));
  });
}

}  // namespace

void add_indexing_operators(Registry& registry) {
  registry.add("index.Tensor _unsafe_index.Tensor",
               [](Context& c) { return ops::read_subscripts(c.b, c.tensor("self"), subscripts_of(c)); });
  registry.add("index_put _unsafe_index_put", [](Context& c) {
    return ops::write_subscripts(c.b, c.operand("self"), subscripts_of(c), c.operand("values"), c.flag("accumulate"));
  });
  registry.add("index_select", select_along);
  registry.add("gather", gather_along);
  registry.add("scatter.src,value,reduce,value_reduce scatter_reduce.two",
               [](Context& c) { return scatter_along(c, c.text("reduce")); });
  registry.add("scatter_add", [](Context& c) { return scatter_along(c, "sum"); });
  registry.add("index_copy index_fill.int_Scalar,int_Tensor index_reduce",
               [](Context& c) { return update_parts(c, c.text("reduce")); });
  registry.add("index_add", [](Context& c) { return update_parts(c, "sum"); });
  registry.add("embedding", embedding);
  registry.add("embedding_bag.default,padding_idx _embedding_bag _embedding_bag_forward_only", embedding_bag);
  registry.add("masked_scatter", [](Context& c) {
    return ops::fill_in_order(c.b, c.tensor("self"), c.tensor("mask"), c.tensor("source"));
  });
  registry.add("searchsorted.Tensor,Scalar", [](Context& c) { return search_sorted(c, "sorted_sequence"); });
  registry.add("bucketize.Tensor,Scalar", [](Context& c) { return search_sorted(c, "boundaries"); });
  registry.add("masked_select", selected_by_mask);
  registry.add("nonzero", [](Context& c) { return ops::transpose(c.b, ops::non_zero(c.b, c.tensor("self")), {1, 0}); });
  registry.add("nonzero_numpy where", coordinate_lists);
}

}  // namespace isorun::compiler::import::aten
