#include "compiler/ops/convolution.h"

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/unpooling.h"

namespace isorun::compiler::ops {
namespace {

/// The channel axes of a contraction. Groups get one of their own only where there is more than one of each.
struct Channels {
  int64_t groups;
  /// In each group.
  Expr inputs;
  Expr outputs;

  bool is_depthwise() const { return groups > 1 && inputs.as_int() == 1 && outputs.as_int() == 1; }
  Shape outer() const { return groups == 1 ? Shape{outputs} : is_depthwise() ? Shape{groups} : Shape{groups, outputs}; }
  Shape inner() const { return is_depthwise() ? Shape{} : Shape{inputs}; }
  /// Where the spatial axes start in a position of the result.
  int first_spatial() const { return groups == 1 || is_depthwise() ? 2 : 3; }

  Expr group(const Position& p) const { return groups == 1 ? 0 : p[1]; }
  Expr output(const Position& p) const { return is_depthwise() ? 0 : p[first_spatial() - 1]; }
  Expr input(const Position& inner) const { return is_depthwise() ? 0 : inner.back(); }
};

void take_sizes(Window& window, const Tensor& x, const Tensor& weights, int64_t groups) {
  require_rank(weights, x.rank(), "the weights");
  validate(window, x);
  for (size_t d = 0; d < window.axes.size(); ++d) window.axes[d].size = weights.shape[d + 2];
  validate(window, x);
  if (groups < 1 || groups > INT32_MAX) user_error("{} is not a number of groups", groups);
}

Expr per_group(Builder& b, const Expr& channels, int64_t groups) {
  b.check(eq(floor_mod(channels, groups), 0), "{} channels do not divide into {} groups", {channels, groups});
  return floor_div(channels, groups);
}

/// [batch, channels..., step, phase, step, phase, ...]
Tensor contract_phases(Builder& b, const Tensor& x, const Tensor& weights, const Channels& channels,
                       const std::vector<Phases>& phases, DType type) {
  Shape shape = inserted(channels.outer(), 0, x.shape[0]);
  Shape taps;
  for (size_t d = 0; d < phases.size(); ++d) {
    shape = joined(shape, {x.shape[d + 2] + (phases[d].taps - 1) * phases[d].shift, phases[d].count});
    taps.push_back(phases[d].taps);
  }
  return b.contract(type, shape, joined(taps, channels.inner()), [&](const Position& p, const Position& k) {
    const Expr channel = channels.group(p) * channels.inputs + channels.input(k);
    Position source{p[0], channel};
    Position weight{channel, channels.output(p)};
    Expr in_input = boolean(true);
    Expr in_kernel = boolean(true);
    for (size_t d = 0; d < phases.size(); ++d) {
      const size_t step = channels.first_spatial() + 2 * d;
      // The taps run backwards through the weights, and so forwards through the input, as those of any convolution.
      const Expr tap = taps[d] - 1 - k[d];
      source.push_back(p[step] - tap * phases[d].shift);
      weight.push_back(p[step + 1] + tap * phases[d].count);
      if (taps[d].as_int() != 1) in_input = in_input & in_range(source.back(), x.shape[d + 2]);
      in_kernel = in_kernel & lt(weight.back(), phases[d].axis.size);
    }
    return Exprs{x.at(source, in_input), weights.at(weight, in_kernel)};
  });
}

/// So many columns of a product fill one vector at most.
constexpr double kFewColumns = 16;

double count_phases(const std::vector<Phases>& phases) {
  double count = 1;
  for (const Phases& along : phases) count *= static_cast<double>(along.count);
  return count;
}

/// Whether phases would mostly multiply padding, as around a small image, or have too few outputs to fill vectors.
bool phases_waste_work(const Tensor& x, const Channels& channels, const std::vector<Phases>& phases) {
  constexpr int64_t kFewChannels = 16;
  constexpr double kMostGrowth = 1.5;
  const auto typical = [](const Expr& size) { return static_cast<double>(std::max<int64_t>(estimate(size), 1)); };
  double growth = 1;
  double taps = 1;
  for (size_t d = 0; d < phases.size(); ++d) {
    growth *= typical(x.shape[d + 2] + (phases[d].taps - 1) * phases[d].shift) / typical(x.shape[d + 2]);
    taps *= typical(phases[d].taps);
  }
  // An image of any size may be small beside so many taps.
  constexpr double kManyTaps = 16;
  const bool may_grow =
      taps >= kManyTaps && !product(sublist(x.shape, 2)).is_constant() && estimate(channels.inputs) >= 4 * kFewChannels;
  return estimate(channels.inputs) >= kFewChannels && taps > 1 &&
         (may_grow || growth > kMostGrowth || typical(channels.outputs) * count_phases(phases) <= kFewColumns);
}

/// A transposed convolution as one product of each input with all the weights, and then the sum of what overlaps.
Tensor spread_products(Builder& b, const Tensor& x, const Tensor& weights, const Window& window, const Shape& shape,
                       DType type) {
  const int rank = x.rank();
  const Tensor products = b.contract(type, joined(erased(x.shape, 1), sublist(weights.shape, 1)), {x.shape[1]},
                                     [&](const Position& p, const Position& k) {
                                       return Exprs{x.at(inserted(sublist(p, 0, rank - 1), 1, k[0])),
                                                    weights.at(joined(k, sublist(p, rank - 1)))};
                                     });
  return overlap_add(b, shape, window.axes, sublist(x.shape, 2),
                     [&](const Position& p, const Position& offset, const Position& block, const Expr& exists) {
                       return products.at(joined(joined({p[0]}, block), joined({p[1]}, offset)), exists);
                     });
}

Tensor spread_each_channel(Builder& b, const Tensor& x, const Tensor& weights, const Window& window, const Shape& shape,
                           DType type) {
  return overlap_add(b, shape, window.axes, sublist(x.shape, 2),
                     [&](const Position& p, const Position& offset, const Position& block, const Expr& exists) {
                       Expr has_weight = boolean(true);
                       for (size_t d = 0; d < offset.size(); ++d)
                         has_weight = has_weight & lt(offset[d], weights.shape[d + 2]);
                       return cast(type, x.at(joined({p[0], p[1]}, block), exists)) *
                              cast(type, weights.at(joined({p[1], 0}, offset), has_weight));
                     });
}

}  // namespace

Tensor convolve(Builder& b, const Tensor& x, const Tensor& weights, Window window, int64_t groups,
                std::optional<DType> type) {
  take_sizes(window, x, weights, groups);
  b.check(eq(x.shape[1], weights.shape[1] * groups), "the input has {} channels, but the weights take {}",
          {x.shape[1], weights.shape[1] * groups});
  const Channels channels{groups, weights.shape[1], per_group(b, weights.shape[0], groups)};
  const Sliding sliding(b, window, x);
  const Shape shape = joined(inserted(channels.outer(), 0, x.shape[0]), sliding.places());
  const Tensor sums = b.contract(type.value_or(sum_type(x.type)), shape, joined(window.sizes(), channels.inner()),
                                 [&](const Position& p, const Position& k) {
                                   const Position offset = sublist(k, 0, x.rank() - 2);
                                   const Position source = sliding.source(sublist(p, channels.first_spatial()), offset);
                                   const Expr input = channels.group(p) * channels.inputs + channels.input(k);
                                   const Expr output = channels.group(p) * channels.outputs + channels.output(p);
                                   return Exprs{x.at(joined({p[0], input}, source), sliding.is_inside(source)),
                                                weights.at(joined({output, channels.input(k)}, offset))};
                                 });
  return reshape(b, sums, joined({x.shape[0], weights.shape[0]}, sliding.places()));
}

Tensor convolve_transposed(Builder& b, const Tensor& x, const Tensor& weights, Window window, int64_t groups,
                           std::optional<DType> type) {
  take_sizes(window, x, weights, groups);
  b.check(eq(x.shape[1], weights.shape[0]), "the input has {} channels, but the weights take {}",
          {x.shape[1], weights.shape[0]});
  const Channels channels{groups, per_group(b, weights.shape[0], groups), weights.shape[1]};
  const std::vector<Phases> phases(window.axes.begin(), window.axes.end());
  Shape shape{x.shape[0], channels.outputs * groups};
  for (const WindowAxis& axis : window.axes) {
    const Expr full = (x.shape[shape.size()] - 1) * axis.stride + axis.span();
    shape.push_back(checked_size(b, full - axis.before - axis.after, "cannot cut {} and {} from {} elements",
                                 {axis.before, axis.after, full}));
  }
  const DType summed = type.value_or(sum_type(x.type));
  if (channels.is_depthwise() && count_phases(phases) < kFewColumns)
    return spread_each_channel(b, x, weights, window, shape, summed);
  if (groups == 1 && phases_waste_work(x, channels, phases))
    return spread_products(b, x, weights, window, shape, summed);

  const Tensor sums = contract_phases(b, x, weights, channels, phases, summed);
  return b.map(shape, [&](const Position& p) {
    Position source{p[0], p[1]};
    if (channels.first_spatial() == 3) {
      source = {p[0], floor_div(p[1], channels.outputs), floor_mod(p[1], channels.outputs)};
    }
    Expr reached = boolean(true);
    for (size_t d = 0; d < phases.size(); ++d) {
      const WindowAxis& axis = phases[d].axis;
      const Expr place = p[d + 2] + axis.before;
      const Expr step = phases[d].step_at(place);
      if (axis.dilation != 1 || !(ge(axis.before, 0) & ge(axis.after, 0)).is_true()) {
        reached = reached & phases[d].reaches(place) & in_range(step, sums.shape[source.size()]);
      }
      source = joined(source, {step, phases[d].phase_at(place)});
    }
    return sums.at(source, reached);
  });
}

Tensor add_channel_bias(Builder& b, const Tensor& sums, const Tensor& bias, DType type) {
  if (!bias.defined()) return convert(b, sums, type);
  require_shape(b, bias, {sums.shape[1]}, "the bias");
  return b.map(sums.shape,
               [&](const Position& p) { return cast(type, sums.at(p) + cast(sums.type, bias.at({p[1]}))); });
}

}  // namespace isorun::compiler::ops
