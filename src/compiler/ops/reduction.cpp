#include "compiler/ops/reduction.h"

#include <algorithm>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

/// Roots and logarithms of integers are taken in F64.
Expr as_float(const Expr& x) { return is_float(x.type()) ? x : cast(DType::F64, x); }

Tensor log_sum_exp(Builder& b, const Reduction& over, const Tensor& x) {
  const auto element = [&](const Position& p) { return as_float(widen(x.at(p))); };
  // Subtracting an infinite maximum would give NaN.
  const Tensor row_max =
      unary(b, over.fold(ScalarOp::Max, element), [](const Expr& e) { return select(math::is_inf(e), like(e, 0), e); });
  const Tensor sum =
      over.fold(ScalarOp::Add, [&](const Position& p) { return math::exp(element(p) - over.at(row_max, p)); });
  return binary(b, sum, row_max, [](const Expr& total, const Expr& shift) { return math::log(total) + shift; });
}

/// The result in whatever type it was computed in.
Tensor reduce_widened(Builder& b, Reducer reducer, const Reduction& over, const Tensor& x) {
  const auto element = [&](const Position& p) { return widen(x.at(p)); };
  const auto square = [&](const Position& p) { return element(p) * element(p); };
  const bool is_bool = x.type == DType::Bool;
  switch (reducer) {
    case Reducer::Sum: return over.fold(ScalarOp::Add, element);
    case Reducer::Mean: return over.mean(element);
    case Reducer::Product: return over.fold(ScalarOp::Mul, element);
    case Reducer::Min: return over.fold(is_bool ? ScalarOp::And : ScalarOp::Min, element);
    case Reducer::Max: return over.fold(is_bool ? ScalarOp::Or : ScalarOp::Max, element);
    case Reducer::L1: return over.fold(ScalarOp::Add, [&](const Position& p) { return abs(element(p)); });
    case Reducer::SumSquare: return over.fold(ScalarOp::Add, square);
    case Reducer::L2:
      return unary(b, over.fold(ScalarOp::Add, square), [](const Expr& e) { return sqrt(as_float(e)); });
    case Reducer::LogSum: return over.log_of_sum([&](const Position& p) { return as_float(element(p)); });
    case Reducer::LogSumExp: break;
  }
  return log_sum_exp(b, over, x);
}

Tensor cumulate_along(Builder& b, ScalarOp op, const Tensor& x, int axis, bool exclusive, bool backward) {
  const int last = x.rank() - 1;
  const Expr extent = x.shape[axis];
  const Expr identity = tensor::identity_of(op, compute_type(x.type));
  const auto ordered = [&](const Expr& place) { return backward ? extent - 1 - place : place; };
  const auto combine = [&](const Exprs& sum, const Exprs& next) { return Exprs{scalar_op(op, {sum[0], next[0]})}; };
  const Tensor sums = b.scan(joined(erased(x.shape, axis), {extent}), {{identity}, combine}, [&](const Position& p) {
    const Expr present = exclusive ? gt(p[last], 0) : boolean(true);
    const Position source = inserted(erased(p, last), axis, ordered(p[last] - (exclusive ? 1 : 0)));
    return Exprs{select(present, widen(x.at(source, present)), identity)};
  })[0];
  return b.map(x.shape,
               [&](const Position& p) { return cast(x.type, sums.at(joined(erased(p, axis), {ordered(p[axis])}))); });
}

/// The sorted lists of `count` dimensions out of `rank`; none if they are too many to build each.
std::vector<Exprs> choices_of_axes(int rank, int count) {
  constexpr size_t kMostChoices = 10;
  std::vector<bool> is_chosen(rank);
  std::fill_n(is_chosen.rbegin(), count, true);
  std::vector<Exprs> choices;
  do {
    if (choices.size() == kMostChoices) return {};
    choices.emplace_back();
    for (int d = 0; d < rank; ++d) {
      if (is_chosen[d]) choices.back().emplace_back(d);
    }
  } while (std::next_permutation(is_chosen.begin(), is_chosen.end()));
  return choices;
}

/// What `build` gives for the one of `choices` that `axes`, which are normalised, are in some order.
Tensor for_chosen_axes(Builder& b, const Exprs& axes, const std::vector<Exprs>& choices,
                       FunctionRef<Tensor(const Exprs&)> build) {
  Exprs conditions(choices.size() - 1, boolean(true));
  for (size_t i = 0; i < conditions.size(); ++i) {
    for (const Expr& axis : choices[i]) conditions[i] = conditions[i] & is_among(axis, axes);
  }
  return first_that_holds(b, conditions, [&](size_t i) { return Tensors{build(choices[i])}; })[0];
}

}  // namespace

Reduction::Reduction(Builder& b, const Shape& shape, const Exprs& axes)
    : b_(b), axes_(normalize_axes(b, axes, static_cast<int>(shape.size()))) {
  for (int d = 0; d < std::ssize(shape); ++d) {
    // As many distinct axes as there are dimensions are all of them.
    const Expr reduced = axes.size() == shape.size() ? boolean(true) : is_among(d, axes_);
    is_kept_.push_back(select(reduced, 0, 1));
    kept_.push_back(select(reduced, 1, shape[d]));
    if (reduced.is_false()) continue;
    inner_.push_back(select(reduced, shape[d], 1));
    inner_dimensions_.push_back(d);
  }
}

Tensor Reduction::fold(ScalarOp op, FunctionRef<Expr(const Position&)> element) const {
  if (inner_.empty()) return b_.map(kept_, element);
  return b_.reduce(op, kept_, inner_, [&](Position p, const Position& inner) {
    for (size_t k = 0; k < inner.size(); ++k) p[inner_dimensions_[k]] = p[inner_dimensions_[k]] + inner[k];
    return element(p);
  });
}

Tensor Reduction::mean(FunctionRef<Expr(const Position&)> element) const {
  return unary(b_, fold(ScalarOp::Add, element), [&](const Expr& sum) { return sum / cast(sum.type(), count()); });
}

Tensor Reduction::log_of_sum(FunctionRef<Expr(const Position&)> element) const {
  // Kept out of the sum, the terms that are exactly 1 do not round away those that are small.
  const auto sum_where = [&](bool is_one) {
    return fold(ScalarOp::Add, [&](const Position& p) {
      const Expr term = element(p);
      return is_one ? cast(term.type(), eq(term, 1)) : select(eq(term, 1), like(term, 0), term);
    });
  };
  const Tensor ones = sum_where(true);
  return binary(b_, ones, sum_where(false), [](const Expr& count, const Expr& others) {
    return select(gt(count, 0), math::log1p(count - like(count, 1) + others), math::log(others));
  });
}

Expr Reduction::at(const Tensor& folded, const Position& position) const {
  Position kept;
  for (size_t d = 0; d < position.size(); ++d) kept.push_back(position[d] * is_kept_[d]);
  return folded.at(kept);
}

Tensor Reduction::drop_axes(const Tensor& folded) const {
  return b_.map(without_axes(kept_, axes_), [&](const Position& p) { return folded.at(with_axes(p, axes_, 0)); });
}

Tensor reduce(Builder& b, Reducer reducer, const Tensor& x, const Exprs& axes, bool keep_dimensions) {
  if (reducer != Reducer::Min && reducer != Reducer::Max) require_number(x, "the input");
  const Reduction over(b, x.shape, axes);
  const bool is_known = std::ranges::all_of(axes, &Expr::is_constant) || std::ssize(axes) == x.rank();
  const auto choices = is_known ? std::vector<Exprs>() : choices_of_axes(x.rank(), static_cast<int>(axes.size()));
  if (!choices.empty()) {
    const Exprs normal = normalize_axes(b, axes, x.rank());
    const Tensor folded =
        for_chosen_axes(b, normal, choices, [&](const Exprs& known) { return reduce(b, reducer, x, known, false); });
    const Shape kept = spread(x.shape, normal, Exprs(axes.size(), 1));
    return reshape(b, folded, keep_dimensions ? kept : without_axes(kept, normal));
  }
  const Tensor result = convert(b, reduce_widened(b, reducer, over, x), x.type);
  return keep_dimensions ? result : over.drop_axes(result);
}

Tensor arg_extreme(Builder& b, const Tensor& x, int axis, bool greatest, bool last) {
  const Shape shape = erased(x.shape, axis);
  b.check(gt(x.shape[axis], 0) | eq(product(shape), 0), "axis {} is empty, so it has no extreme", {axis});
  const DType type = x.type == DType::Bool ? DType::U8 : compute_type(x.type);
  const DType place_type = likely(b, le(x.shape[axis], INT32_MAX)) ? DType::I32 : DType::I64;

  const auto beats = [&](const Expr& first, const Expr& second) {
    const Expr ahead = greatest ? gt(first, second) : lt(first, second);
    return is_float(type) ? ahead | (math::is_nan(first) & !math::is_nan(second)) : ahead;
  };
  const auto combine = [&](const Exprs& first, const Exprs& second) {
    const Expr wins_tie = last ? gt(second[1], first[1]) : lt(second[1], first[1]);
    const Expr take_second = beats(second[0], first[0]) | (wins_tie & !beats(first[0], second[0]));
    return Exprs{select(take_second, second[0], first[0]), select(take_second, second[1], first[1])};
  };
  const Exprs init{tensor::identity_of(greatest ? ScalarOp::Max : ScalarOp::Min, type),
                   tensor::identity_of(last ? ScalarOp::Max : ScalarOp::Min, place_type)};
  const Tensors best = b.reduce(shape, {x.shape[axis]}, {init, combine}, [&](const Position& p, const Position& along) {
    return Exprs{cast(type, x.at(inserted(p, axis, along[0]))), cast(place_type, along[0])};
  });
  return convert(b, best[1], DType::I64);
}

Tensor log_cumulative_sum_exp(Builder& b, const Tensor& x, int axis) {
  require_float(x, "the input");
  const DType type = compute_type(x.type);
  // A pair is the greatest element, and the sum of the exponentials over that element's.
  const auto combine = [](const Exprs& first, const Exprs& second) {
    const Expr peak = max(first[0], second[0]);
    const auto rescaled = [&](const Exprs& pair) {
      return select(eq(pair[0], peak), pair[1], pair[1] * math::exp(pair[0] - peak));
    };
    return Exprs{peak, rescaled(first) + rescaled(second)};
  };
  const int last = x.rank() - 1;
  const Exprs init{tensor::identity_of(ScalarOp::Max, type), constant(type, 0)};
  const Tensors pairs = b.scan(joined(erased(x.shape, axis), {x.shape[axis]}), {init, combine}, [&](const Position& p) {
    return Exprs{widen(x.at(inserted(erased(p, last), axis, p[last]))), constant(type, 1)};
  });
  return b.map(x.shape, [&](const Position& p) {
    const Position place = joined(erased(p, axis), {p[axis]});
    return cast(x.type, pairs[0].at(place) + math::log(pairs[1].at(place)));
  });
}

Tensor cumulate(Builder& b, ScalarOp op, const Tensor& x, const Expr& axis, bool exclusive, bool backward) {
  require_number(x, "the input");
  require_min_rank(x, 1, "the input");
  const Expr place = normalize_axes(b, {axis}, x.rank())[0];
  if (const std::optional<int64_t> known = x.rank() == 1 ? 0 : place.as_int()) {
    return cumulate_along(b, op, x, static_cast<int>(*known), exclusive, backward);
  }
  if (const std::vector<Exprs> choices = choices_of_axes(x.rank(), 1); !choices.empty()) {
    return for_chosen_axes(b, {place}, choices,
                           [&](const Exprs& known) { return cumulate(b, op, x, known[0], exclusive, backward); });
  }
  const Shape around = sizes_around(x.shape, place);
  return reshape(b, cumulate_along(b, op, reshape(b, x, around), 1, exclusive, backward), x.shape);
}

}  // namespace isorun::compiler::ops
