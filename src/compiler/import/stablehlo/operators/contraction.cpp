#include <algorithm>

#include "compiler/import/stablehlo/complex_numbers.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::stablehlo {
namespace {

using ops::Dimensions;

/// An operand in a type whose sums are wide enough for the result. Small types stay as they are, for speed.
Tensor factor(Context& c, const Tensor& x) {
  const Tensor number = x.type == DType::Bool ? ops::convert(c.b, x, DType::U8) : x;
  if (c.result_type() == DType::Bool) return number;
  const DType wanted = ops::sum_type(c.result_type());
  const DType own = ops::sum_type(number.type);
  const bool is_enough = is_float(own) == is_float(wanted) ? bit_width(own) >= bit_width(wanted) : is_float(own);
  return is_enough ? number : ops::convert(c.b, number, wanted);
}

struct DotSide {
  DotSide(Context& c, Tensor operand, std::string_view name)
      : x(std::move(operand)),
        batch(c.dimensions(format("{}_batching_dimensions", name), x.rank())),
        summed(c.dimensions(format("{}_contracting_dimensions", name), x.rank())),
        free(ops::other_dimensions(x.rank(), batch, summed)) {
    if (batch.size() + summed.size() + free.size() != x.shape.size()) {
      user_error("a dimension of the {} is both batching and contracting", name);
    }
  }

  /// Its free dimensions start at `first_free` in `p`.
  Expr at(const Position& p, size_t first_free, const Position& inner) const {
    Position position(x.rank());
    ops::place_items(position, batch, p);
    ops::place_items(position, free, ops::sublist(p, static_cast<int>(first_free)));
    ops::place_items(position, summed, inner);
    return x.at(position);
  }

  Tensor x;
  Dimensions batch;
  Dimensions summed;
  Dimensions free;
};

Shape common_sizes(Builder& b, Shape left, const Shape& right, std::string_view what) {
  if (left.size() != right.size()) user_error("{} differ: {} and {}", what, to_string(left), to_string(right));
  for (size_t i = 0; i < left.size(); ++i) left[i] = ops::require_equal(b, left[i], right[i], what);
  return left;
}

Tensor dot_sums(Context& c, const Tensor& x, const Tensor& y) {
  const DotSide left(c, x, "lhs");
  const DotSide right(c, y, "rhs");
  const Shape batch = common_sizes(c.b, ops::picked(left.x.shape, left.batch), ops::picked(right.x.shape, right.batch),
                                   "the batching sizes");
  const Shape inner = common_sizes(c.b, ops::picked(left.x.shape, left.summed),
                                   ops::picked(right.x.shape, right.summed), "the contracting sizes");
  const Shape rows = ops::joined(batch, ops::picked(left.x.shape, left.free));
  const Shape shape = ops::checked_shape(c.b, ops::joined(rows, ops::picked(right.x.shape, right.free)));
  return c.b.contract(ops::sum_type(left.x.type), shape, inner.empty() ? Shape{1} : inner,
                      [&](const Position& p, const Position& k) {
                        return Exprs{left.at(p, batch.size(), k), right.at(p, rows.size(), k)};
                      });
}

Tensor complex_dot(Context& c) {
  const auto part = [&](size_t i, Expr ops::Complex::* which) {
    const Tensor x = c.input(i);
    return ops::unary(c.b, x, [&](const Expr& e) {
      return (c.operands[i].is_complex ? unpack_complex(e)
                                       : ops::Complex{cast(DType::F32, e), constant(DType::F32, 0)}).*
             which;
    });
  };
  const Tensors left{part(0, &ops::Complex::real), part(0, &ops::Complex::imaginary)};
  const Tensors right{part(1, &ops::Complex::real), part(1, &ops::Complex::imaginary)};
  Tensors sums;
  for (const Tensor& x : left) {
    for (const Tensor& y : right) sums.push_back(dot_sums(c, x, y));
  }
  return ops::elementwise(c.b, sums, [](const Exprs& e) { return pack_complex({e[0] - e[3], e[1] + e[2]}); });
}

Results dot_general(Context& c) {
  if (Context::tensor_result(c.op, 0).is_complex) return complex_dot(c);
  if (std::ranges::any_of(c.operands, &Value::is_complex)) user_error("its result must be complex");
  const Tensor left = factor(c, c.input(0));
  return ops::convert(c.b, dot_sums(c, left, factor(c, c.input(1))), c.result_type());
}

Results einsum(Context& c) {
  Tensors factors{factor(c, c.input(0)), factor(c, c.input(1))};
  // ops::einsum takes one type, and rounds its sums to it.
  if (factors[0].type != c.result_type() || factors[1].type != c.result_type()) {
    const DType wide = ops::sum_type(factors[0].type);
    for (Tensor& x : factors) x = ops::convert(c.b, x, wide);
  }
  return ops::convert(c.b, ops::einsum(c.b, c.attributes.text_at("einsum_config"), factors), c.result_type());
}

/// The order of dimensions that puts those called `first` and `second` before the spatial ones.
Ints standard_order(const Context& c, std::string_view role, std::string_view first, std::string_view second) {
  Ints order = c.attributes.ints_at(format("{}_spatial_dimensions", role));
  order.insert(order.begin(), {c.attributes.integer_at(format("{}_{}_dimension", role, first)),
                               c.attributes.integer_at(format("{}_{}_dimension", role, second))});
  return order;
}

Ints inverse_of(const Ints& order) {
  Ints inverse;
  for (int64_t d = 0; d < std::ssize(order); ++d) inverse.push_back(std::ranges::find(order, d) - order.begin());
  return inverse;
}

/// Cuts dimension `from`, 0 or 1, into `groups` blocks, and lays those along the other of the two.
Tensor move_groups(Builder& b, const Tensor& x, int from, int64_t groups) {
  if (groups < 1) user_error("{} is not a number of groups", groups);
  const int to = 1 - from;
  b.check(eq(floor_mod(x.shape[from], groups), 0), "{} does not divide into {} groups", {x.shape[from], groups});
  Shape shape = x.shape;
  shape[from] = floor_div(shape[from], groups);
  shape[to] = shape[to] * groups;
  return b.map(shape, [&](Position p) {
    if (groups == 1) return x.at(p);
    p[from] = p[from] + floor_div(p[to], x.shape[to]) * shape[from];
    p[to] = floor_mod(p[to], x.shape[to]);
    return x.at(p);
  });
}

/// A convolution of an input with gaps is a transposed one, which skips the products with them.
Tensor convolve_dilated(Builder& b, const Tensor& x, Tensor weights, const ops::Window& window, const Ints& dilations,
                        int64_t groups) {
  ops::Window transposed = window;
  for (int d = 0; d < std::ssize(dilations); ++d) {
    ops::WindowAxis& axis = transposed.axes[d];
    axis.size = weights.shape[d + 2];
    axis = {axis.size, dilations[d], axis.dilation, axis.span() - 1 - axis.before, axis.span() - 1 - axis.after};
    weights = ops::reverse(b, weights, d + 2);
  }
  weights = ops::move_axis(b, move_groups(b, weights, 0, groups), 0, 1);
  Tensor sums = ops::convolve_transposed(b, x, weights, transposed, groups);
  for (int d = 0; d < std::ssize(dilations); ++d) {
    const int64_t stride = window.axes[d].stride;
    sums = ops::slice_axis(b, sums, d + 2, {0, ceil_div(sums.shape[d + 2], stride), stride});
  }
  return sums;
}

/// Some exporters list more strides than there are spatial dimensions.
Ints per_spatial(const Context& c, std::string_view key, size_t count, int64_t otherwise) {
  Ints values = c.ints(key, std::max(count, c.attributes.ints_at(key).size()), otherwise);
  values.resize(count);
  return values;
}

Results convolution(Context& c) {
  Builder& b = c.b;
  Tensor x = ops::transpose(b, factor(c, c.input(0)), standard_order(c, "input", "batch", "feature"));
  Tensor weights =
      ops::transpose(b, factor(c, c.input(1)), standard_order(c, "kernel", "output_feature", "input_feature"));
  ops::require_rank(weights, x.rank(), "the kernel");
  const size_t count = x.shape.size() - 2;
  const Exprs padding = c.operands.size() > 2 ? c.read_ints(2, 2 * count) : c.sizes("padding", 2 * count, 0);
  const Ints strides = per_spatial(c, "window_strides", count, 1);
  const Ints input_dilations = per_spatial(c, "lhs_dilation", count, 1);
  const Ints dilations = per_spatial(c, "rhs_dilation", count, 1);
  const Ints reversals = per_spatial(c, "window_reversal", count, 0);
  ops::Window window;
  for (size_t d = 0; d < count; ++d) {
    window.axes.push_back({1, strides[d], dilations[d], padding[2 * d], padding[2 * d + 1]});
    if (reversals[d] != 0) weights = ops::reverse(b, weights, static_cast<int>(d) + 2);
  }
  ops::validate(window, x);
  const int64_t batch_groups = c.ints("batch_group_count", 1, 1)[0];
  const int64_t feature_groups = c.ints("feature_group_count", 1, 1)[0];
  if (batch_groups != 1 && feature_groups != 1) user_error("it has groups of both batches and features");
  const int64_t groups = batch_groups * feature_groups;
  const Ints output_order = standard_order(c, "output", "batch", "feature");
  const std::optional<Ints>& declared = Context::tensor_result(c.op, 0).shape;
  const bool is_empty = x.elements().as_int() == 0 || (declared && std::ranges::count(*declared, 0) != 0);
  if (is_empty && declared && std::ranges::count(*declared, kDynamicSize) == 0) {
    return ops::zeros(b, c.result_type(), c.result_shape());
  }

  x = move_groups(b, x, 0, batch_groups);
  const bool has_gaps = std::ranges::count(input_dilations, 1) != std::ssize(input_dilations);
  const Tensor sums = has_gaps ? convolve_dilated(b, x, weights, window, input_dilations, groups)
                               : ops::convolve(b, x, weights, window, groups);
  const Tensor ordered = ops::transpose(b, sums, inverse_of(output_order));
  return ops::convert(b, ordered, c.result_type());
}

}  // namespace

void add_contraction_operators(Registry& registry) {
  registry.add("dot_general", dot_general);
  registry.add("dot", [](Context& c) -> Results {
    return ops::convert(c.b, ops::matmul_sums(c.b, factor(c, c.input(0)), factor(c, c.input(1))), c.result_type());
  });
  registry.add("einsum", einsum);
  registry.add("convolution", convolution);
  registry.add("dynamic_conv", convolution);
}

}  // namespace isorun::compiler::import::stablehlo
