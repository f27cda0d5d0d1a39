#include "compiler/ops/reduction.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/norms.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::aten {
namespace {

/// No list, and an empty one, mean all.
Exprs reduced_axes(Context& c, const Tensor& x) {
  const Exprs axes = c.has("dim") ? c.sizes("dim") : Exprs();
  return axes.empty() ? ops::axis_range(0, x.rank()) : axes;
}

Tensor in_result_type(Context& c) { return convert_tensor(c.b, c.at_least_list("self"), c.type()); }

Lower reducing(ops::Reducer reducer) {
  return [=](Context& c) {
    const Tensor x = in_result_type(c);
    const bool is_logical = x.type == DType::Bool && (reducer == ops::Reducer::Sum || reducer == ops::Reducer::Product);
    const ops::Reducer how = !is_logical                    ? reducer
                             : reducer == ops::Reducer::Sum ? ops::Reducer::Max
                                                            : ops::Reducer::Min;
    return ops::reduce(c.b, how, x, reduced_axes(c, x), c.flag("keepdim"));
  };
}

/// For these, an empty list means no axes.
Lower quantifier(ops::Reducer reducer) {
  return [=](Context& c) {
    const Tensor x = ops::convert(c.b, c.at_least_list("self"), DType::Bool);
    return ops::reduce(c.b, reducer, x, c.has("dim") ? c.sizes("dim") : ops::axis_range(0, x.rank()),
                       c.flag("keepdim"));
  };
}

Tensor place_of_extreme(Context& c, bool greatest) {
  const Tensor x = c.at_least_list("self");
  const bool keeps = c.flag("keepdim");
  if (!c.has("dim")) {
    const Tensor place = ops::arg_extreme(c.b, ops::reshape(c.b, x, {x.elements()}), 0, greatest, false);
    return ops::reshape(c.b, place, Shape(keeps ? x.rank() : 0, 1));
  }
  const int axis = c.axis("dim", x);
  const Tensor places = ops::arg_extreme(c.b, x, axis, greatest, false);
  return keeps ? ops::unsqueeze(c.b, places, {axis}) : places;
}

Lower extreme_and_place(ops::Reducer reducer) {
  return [=](Context& c) {
    return Values{reducing(reducer)(c).values[0], place_of_extreme(c, reducer == ops::Reducer::Max)};
  };
}

/// Gives the variance or its root, and then the mean.
Lower dispersion(bool takes_root) {
  return [=](Context& c) {
    const Tensor x = in_result_type(c);
    const ops::Reduction over(c.b, x.shape, reduced_axes(c, x));
    const ops::Moments moments = ops::moments(over, x);
    const DType type = moments.variance.type;
    const Expr count = cast(type, over.count());
    const Expr correction = c.scalar("correction", type, c.flag("unbiased", true) ? 1 : 0);
    const Tensor spread = ops::unary(c.b, moments.variance, [&](const Expr& e) {
      const Expr variance = correction == constant(type, 0) ? e : e * (count / max(count - correction, 0));
      return takes_root ? sqrt(variance) : variance;
    });
    return c.flag("keepdim") ? Tensors{spread, moments.mean}
                             : Tensors{over.drop_axes(spread), over.drop_axes(moments.mean)};
  };
}

Lower norm_by(std::string_view order) {
  return [=](Context& c) {
    const Tensor x = in_result_type(c);
    return ops::vector_norm(c.b, x, c.real(order, 2), reduced_axes(c, x), c.flag("keepdim"));
  };
}

Lower running(ScalarOp op) {
  return [=](Context& c) {
    const Tensor x = in_result_type(c);
    return ops::cumulate(c.b, op, x, c.axis("dim", x), false, false);
  };
}

/// The sort is always stable.
ops::Ranking sorted_along(Context& c) {
  c.ignore("stable");
  const Tensor x = c.at_least_list("self");
  const int axis = c.axis("dim", x, -1);
  return ops::top_k(c.b, x, axis, x.shape[axis], c.flag("descending"));
}

Results best_along(Context& c) {
  c.ignore("sorted");
  const Tensor x = c.at_least_list("self");
  const ops::Ranking best = ops::top_k(c.b, x, c.axis("dim", x, -1), c.size("k"), c.flag("largest", true));
  if (c.tensor("self").rank() == 0) return Tensors{c.tensor("self"), ops::zeros(c.b, DType::I64, {})};
  return Tensors{best.values, best.places};
}

}  // namespace

void add_reduction_operators(Registry& registry) {
  using enum ops::Reducer;
  registry.add("sum.default,dim_IntList", reducing(Sum));
  registry.add("mean.default,dim", reducing(Mean));
  registry.add("prod.default,dim_int", reducing(Product));
  registry.add("amax max", reducing(Max));
  registry.add("amin min", reducing(Min));
  registry.add("logsumexp", reducing(LogSumExp));
  registry.add("any.default,dim,dims", quantifier(Max));
  registry.add("all.default,dim,dims", quantifier(Min));
  registry.add("max.dim", extreme_and_place(Max));
  registry.add("min.dim", extreme_and_place(Min));
  registry.add("argmax", [](Context& c) { return place_of_extreme(c, true); });
  registry.add("argmin", [](Context& c) { return place_of_extreme(c, false); });
  registry.add("var.default,dim,correction var_mean.default,dim,correction", dispersion(false));
  registry.add("std.default,dim,correction std_mean.default,dim,correction", dispersion(true));
  registry.add("linalg_vector_norm", norm_by("ord"));
  registry.add("norm.Scalar,ScalarOpt_dim", norm_by("p"));
  registry.add("cumsum", running(ScalarOp::Add));
  registry.add("cumprod", running(ScalarOp::Mul));
  registry.add("sort.default,stable", [](Context& c) {
    const ops::Ranking sorted = sorted_along(c);
    return Tensors{sorted.values, sorted.places};
  });
  registry.add("argsort.default,stable", [](Context& c) { return sorted_along(c).places; });
  registry.add("topk", best_along);
  registry.add("cdist _cdist_forward", [](Context& c) {
    c.ignore("compute_mode");
    return ops::cross_distances(c.b, c.operand("x1"), c.operand("x2"), c.real("p", 2));
  });
  registry.add("pdist _pdist_forward",
               [](Context& c) { return ops::pair_distances(c.b, c.operand("self"), c.real("p", 2)); });
}

}  // namespace isorun::compiler::import::aten
